// The argument types that the communicator's operations share: buffers, time limits and reductions.
#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <type_traits>

namespace rankrun {

/// How long a call may wait. If empty, the call uses Communicator::timeout().
using TimeLimit = std::optional<std::chrono::milliseconds>;

template <class Range>
using ElementOf = typename decltype(std::span(std::declval<Range&>()))::element_type;

/// A span, vector, array or string of trivially copyable values.
template <class Range>
concept PlainRange = std::is_trivially_copyable_v<ElementOf<Range>>;

/// A view of host or device memory that an operation reads.
struct ConstBuffer : std::span<const std::byte> {
    ConstBuffer() = default;
    ConstBuffer(const PlainRange auto& range) : std::span<const std::byte>(std::as_bytes(std::span(range))) {}
};

/// A view of host or device memory that an operation writes.
struct Buffer : std::span<std::byte> {
    Buffer() = default;
    template <PlainRange Range>
    requires(!std::is_const_v<ElementOf<Range>> && !std::is_same_v<std::remove_cvref_t<Range>, Buffer>)
        Buffer(Range&& range)
        : std::span<std::byte>(std::as_writable_bytes(std::span(range))) {}
};

enum class Reduce { sum, min, max };

/// The element types that allreduce supports: integers of 8 to 64 bits, float and double.
template <class T>
concept Reducible = std::is_arithmetic_v<T> && !std::is_same_v<T, bool> && sizeof(T) <= 8;

/// Describes a Reducible type at run time.
struct NumberType {
    enum class Kind { unsigned_integer, signed_integer, floating } kind;
    unsigned size;

    template <Reducible T>
    static constexpr NumberType of() {
        if (std::is_floating_point_v<T>) return {Kind::floating, sizeof(T)};
        return {std::is_signed_v<T> ? Kind::signed_integer : Kind::unsigned_integer, sizeof(T)};
    }
};

}  // namespace rankrun
