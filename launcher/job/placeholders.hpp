// Placeholders such as {rank}. Other braces stay as they are, so that JSON, awk and nsys's %q{VAR} need no
// escape. "{{" is one brace, and so is a "}}" that closes it.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// `value_of` gets each lower-case word between braces.
std::string fill_placeholders(std::string_view text,
                              const std::function<std::string(std::string_view)>& value_of);

/// Throws if `text` has a placeholder that is unknown; or, if it names something of the `whole_job`, one that
/// differs between ranks or attempts.
void check_placeholders(std::string_view option, std::string_view text, bool whole_job = false);

bool has_placeholder(std::string_view text, os::Patterns names);

}  // namespace rankrun::launcher
