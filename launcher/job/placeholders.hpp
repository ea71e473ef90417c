// Placeholders such as {rank} in arguments and paths. Other braces are left unchanged, so that JSON, awk and
// nsys's %q{VAR} need no escaping. "{{" stands for one opening brace, and the "}}" that matches it stands for
// one closing brace.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "os/environment.hpp"

namespace rankrun::launcher {

/// Returns `text` with each placeholder, a lower-case name in braces, replaced by `value_of(name)`.
std::string fill_placeholders(std::string_view text,
                              const std::function<std::string(std::string_view)>& value_of);

/// Throws Error if `text` has an unknown placeholder. If `whole_job` is set, `text` names something that the
/// whole job shares, so placeholders that differ between ranks or attempts are refused too.
void check_placeholders(std::string_view option, std::string_view text, bool whole_job = false);

/// Fills in $NAME and ${NAME} as Python's string.Template does: "$$" stands for "$", and a name that `values`
/// lacks stays as it is.
std::string fill_template(std::string_view text, const os::Environment& values);

bool has_placeholder(std::string_view text, os::Patterns names);

}  // namespace rankrun::launcher
