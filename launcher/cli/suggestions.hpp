// Suggests what the user meant by an option that rankrun does not have.
#pragma once

#include <string>
#include <vector>

namespace rankrun::launcher {

/// Returns advice such as "did you mean --dry-run?", or "" if there is none. `word` is the option as typed,
/// and `known` holds the names of the long options without their dashes.
///
/// An argument with one dash could also be short options with a value: -dry-run is -d with the folder
/// "ry-run". Such an argument gets advice only if it is clearly meant as something else.
std::string advice_on_option(const std::string& word, const std::vector<std::string>& known);

/// Returns the entry of `known` that `name` is probably a typo for, or "" if there is none.
std::string nearest_option(std::string name, const std::vector<std::string>& known, bool one_dash = false);

}  // namespace rankrun::launcher
