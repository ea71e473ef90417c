// What someone meant by an option that rankrun does not have.
#pragma once

#include <string>
#include <vector>

namespace rankrun::launcher {

/// `word` is as typed, and `known` are the long options' names without their dashes. The result is advice
/// such as "did you mean --dry-run?", or "".
///
/// With one dash a word could also be short options and a value, as -dry-run is -d with the folder "ry-run".
/// Only a word that is clearly something else gets advice then.
std::string advice_on_option(const std::string& word, const std::vector<std::string>& known);

/// The one of `known` that `name` is a slip for, or "".
std::string nearest_option(std::string name, const std::vector<std::string>& known, bool one_dash = false);

}  // namespace rankrun::launcher
