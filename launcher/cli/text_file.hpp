// Reading the files that users write for rankrun: app files and host files.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace rankrun::launcher {

/// Of 1 MiB at most, and without a byte-order mark. `kind` names it in errors: "app file".
std::string read_text_file(const std::string& path, const std::string& kind);

/// Calls `take` for each line, whichever way lines end; one that ends in a backslash goes on in the next,
/// unless it `has_comment`. An Error that `take` throws gets `name` and the line's number.
void for_each_line(const std::string& text, const std::string& name,
                   bool (*has_comment)(std::string_view line),
                   const std::function<void(const std::string&)>& take);

// Splitting a line into words as a shell would, with nothing expanded.

/// Quotes and backslashes group and escape, and a word that starts with # ends the line. Throws Error if a
/// quote is left open.
std::vector<std::string> split_words(std::string_view line);

/// Whether split_words() would leave a comment out.
bool has_shell_comment(std::string_view line);

}  // namespace rankrun::launcher
