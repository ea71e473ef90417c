// The error that the placement library throws.
#pragma once

#include <stdexcept>

namespace rankrun::placement {

/// A request that cannot be met, or a topology that cannot be read. The message gives the way out.
class PlacementError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

}  // namespace rankrun::placement
