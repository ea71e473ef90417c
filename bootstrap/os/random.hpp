// Unguessable bytes, for tokens, nonces and names.
#pragma once

#include <cstddef>
#include <string>

namespace rankrun::os {

/// `digits` random hexadecimal digits from the kernel.
std::string random_hex(std::size_t digits);

}  // namespace rankrun::os
