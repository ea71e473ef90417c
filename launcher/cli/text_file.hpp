// Reads the files that users write for rankrun, app files and host files, and splits lines into arguments.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace rankrun::launcher {

/// Returns the file's text, without any byte-order mark. The file may have 1 MiB at most. `kind` describes
/// the file in error messages, such as "app file".
std::string read_text_file(const std::string& path, const std::string& kind);

/// Calls `take` for each line, accepting any style of line ending. A line that ends in a backslash continues
/// on the next line, unless `has_comment` is true for it. If `take` throws Error, `name` and the line number
/// are added to the message.
void for_each_line(const std::string& text, const std::string& name,
                   bool (*has_comment)(std::string_view line),
                   const std::function<void(const std::string&)>& take);

/// Splits a line into arguments as a shell would, but expands nothing. Quotes group, backslashes escape, and
/// an argument that starts with # ends the line. Throws Error if a quote is not closed.
std::vector<std::string> split_words(std::string_view line);

/// Returns whether the line has a comment that split_words() would drop.
bool has_shell_comment(std::string_view line);

}  // namespace rankrun::launcher
