// Cryptographically secure random text, for tokens, nonces and names.
#pragma once

#include <cstddef>
#include <string>

namespace rankrun::os {

/// Returns `digits` random hexadecimal digits, from the kernel's generator.
std::string random_hex(std::size_t digits);

}  // namespace rankrun::os
