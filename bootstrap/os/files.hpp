// Small private files through which processes talk, also over NFS: no locks, and no file is seen half
// written.
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace rankrun::os {

/// Makes a folder and its missing parents with mode 0700, and gives the number made.
int make_private_folders(const std::filesystem::path& folder);

/// Makes an empty file with mode 0600. False if its folder does not exist.
bool make_marker(const std::filesystem::path& file);

/// Writes a file with mode 0600 under another name, and renames it into place.
void publish_file(const std::filesystem::path& file, std::string_view bytes);

/// The content of a file, or nothing if there is none. Throws Error if it is not a plain file of this user's,
/// or is longer than `limit`.
std::optional<std::string> read_private_file(const std::filesystem::path& file, std::size_t limit);

/// The names in a folder; none if it does not exist.
std::vector<std::string> list_folder(const std::filesystem::path& folder);

}  // namespace rankrun::os
