#include "collectives/reduction.hpp"

#include <cmath>
#include <cstdint>
#include <cstring>

#include "rankrun/comm/errors.hpp"

namespace rankrun::comm {
namespace {

template <class T>
bool is_nan(T value) {
    if constexpr (std::is_floating_point_v<T>) return std::isnan(value);
    return false;
}

// If either operand is NaN, min and max return NaN, as a sum does.
template <class T, Reduce op>
T combine(T left, T right) {
    if constexpr (op == Reduce::min) {
        return right < left || is_nan(right) ? right : left;
    } else if constexpr (op == Reduce::max) {
        return left < right || is_nan(right) ? right : left;
    } else {
        return static_cast<T>(left + right);
    }
}

// Elements are accessed with memcpy because the buffers may be unaligned. Compilers still vectorize the loop.
template <class T, Reduce op>
void reduce_elements(std::byte* to, const std::byte* left, const std::byte* right, std::size_t bytes) {
    for (std::size_t at = 0; at < bytes / sizeof(T); ++at) {
        T a;
        T b;
        std::memcpy(&a, left + at * sizeof(T), sizeof(T));
        std::memcpy(&b, right + at * sizeof(T), sizeof(T));
        const T result = combine<T, op>(a, b);
        std::memcpy(to + at * sizeof(T), &result, sizeof(T));
    }
}

template <class T, class Summed = T>
Reduction reduction_for(Reduce op) {
    switch (op) {
        case Reduce::sum: return reduce_elements<Summed, Reduce::sum>;
        case Reduce::min: return reduce_elements<T, Reduce::min>;
        case Reduce::max: return reduce_elements<T, Reduce::max>;
    }
    throw InvalidArgument("allreduce knows sum, min and max");
}

// Signed integers are summed as unsigned, which gives the same bits and makes overflow well defined.
template <class Unsigned>
Reduction integer_reduction_for(NumberType type, Reduce op) {
    return type.kind == NumberType::Kind::signed_integer
               ? reduction_for<std::make_signed_t<Unsigned>, Unsigned>(op)
               : reduction_for<Unsigned>(op);
}

}  // namespace

Reduction find_reduction(NumberType type, Reduce op) {
    if (type.kind == NumberType::Kind::floating) {
        if (type.size == sizeof(double)) return reduction_for<double>(op);
        if (type.size == sizeof(float)) return reduction_for<float>(op);
    } else {
        if (type.size == 8) return integer_reduction_for<std::uint64_t>(type, op);
        if (type.size == 4) return integer_reduction_for<std::uint32_t>(type, op);
        if (type.size == 2) return integer_reduction_for<std::uint16_t>(type, op);
        if (type.size == 1) return integer_reduction_for<std::uint8_t>(type, op);
    }
    throw InvalidArgument("allreduce knows integers of 1, 2, 4 and 8 bytes, float and double");
}

}  // namespace rankrun::comm
