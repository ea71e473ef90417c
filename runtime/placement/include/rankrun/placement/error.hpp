// The exception that the placement library throws.
#pragma once

#include <stdexcept>

namespace rankrun::placement {

/// A request cannot be met, or a topology cannot be read. The message says how to fix it.
class PlacementError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

}  // namespace rankrun::placement
