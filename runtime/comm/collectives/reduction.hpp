// The element-wise operations of allreduce.
#pragma once

#include <cstddef>

#include "rankrun/comm/buffer.hpp"

namespace rankrun::comm {

/// Combines `left` and `right` element by element into `to`, which may be the same buffer as either.
using Reduction = void (*)(std::byte* to, const std::byte* left, const std::byte* right, std::size_t bytes);

/// Returns the function for a type and an operation. Throws InvalidArgument if either is not supported.
Reduction find_reduction(NumberType type, Reduce op);

}  // namespace rankrun::comm
