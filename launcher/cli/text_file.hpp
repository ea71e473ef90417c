// Reading the files that users write for rankrun: app files and host files.
#pragma once

#include <functional>
#include <string>

namespace rankrun::launcher {

/// Of 1 MiB at most, and without a byte-order mark. `kind` names it in errors: "app file".
std::string read_text_file(const std::string& path, const std::string& kind);

/// Calls `take` for each line, whichever way lines end; one that ends in a backslash goes on in the next,
/// unless it `has_comment`. An Error that `take` throws gets `name` and the line's number.
void for_each_line(const std::string& text, const std::string& name,
                   bool (*has_comment)(std::string_view line),
                   const std::function<void(const std::string&)>& take);

}  // namespace rankrun::launcher
