// Helpers for small private files through which processes communicate. They also work over NFS: they use no
// locks, and a reader never sees a half-written file.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankrun::os {

/// Creates a folder and its missing parents with mode 0700. Returns how many folders it created.
int make_private_folders(const std::filesystem::path& folder);

/// Creates an empty file with mode 0600. Returns false if its folder does not exist.
bool make_marker(const std::filesystem::path& file);

/// Writes a file with mode 0600 atomically: under a temporary name first, and then renamed into place.
void publish_file(const std::filesystem::path& file, std::string_view bytes);

/// Returns a file's content, or nothing if it does not exist. Throws Error if it is not a regular file owned
/// by this user, or is longer than `limit` bytes.
std::optional<std::string> read_private_file(const std::filesystem::path& file, std::size_t limit);

/// Returns the names in a folder, or an empty list if the folder does not exist.
std::vector<std::string> list_folder(const std::filesystem::path& folder);

}  // namespace rankrun::os
