// The arithmetic of allreduce.
#pragma once

#include <cstddef>

#include "rankrun/comm/buffer.hpp"

namespace rankrun::comm {

/// Sets each element of `to` from those of `left` and `right`. `to` may be either of the two.
using Reduction = void (*)(std::byte* to, const std::byte* left, const std::byte* right, std::size_t bytes);

/// Throws InvalidArgument if there is no such type or operation.
Reduction find_reduction(NumberType type, Reduce op);

}  // namespace rankrun::comm
