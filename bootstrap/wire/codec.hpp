// Serializes typed messages to bytes and back. A message is a struct that lists its fields:
//
//     struct Vote { int rank; bool yes;  void fields(auto& io) { io(rank, yes); } };
//
// Fields may be integers, enums, bools, durations, strings, optionals, vectors, variants and other such
// structs. Integers are little-endian and keep their width. Strings and vectors start with a 32-bit count. A
// variant starts with an 8-bit index, so add new alternatives at its end.
//
// The decoder treats its input as untrusted, and throws ProtocolError if it is malformed.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "rankrun/error.hpp"

namespace rankrun::wire {

/// Converts implicitly to any type. FieldCheck uses it to count the members of a struct.
template <class>
struct AnyMember {
    template <class T>
    operator T() const;
};

/// Is passed to a message's fields() as `io`, and fails to compile if fields() leaves out a member.
template <class Message>
struct FieldCheck {
    template <class... Fields>
    void operator()(const Fields&... /*fields*/) const {
        static_assert(
            requires { Message{AnyMember<Fields>()...}; }, "a message must be an aggregate");
        static_assert(
            !requires {
                Message{AnyMember<Fields>()..., AnyMember<void>()};
            },
            "fields() must pass every member of the message to io(), in one call");
    }
};

class Encoder {
public:
    void operator()(const auto&... values) { (write(values), ...); }
    std::string take() { return std::move(bytes_); }

private:
    template <class T>
    void write(const T& value) {
        if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
            const auto bits = static_cast<std::uint64_t>(value);
            for (std::size_t i = 0; i < sizeof(T); ++i) bytes_.push_back(static_cast<char>(bits >> (8 * i)));
        } else if constexpr (!std::is_empty_v<T>) {
            FieldCheck<T> check;
            const_cast<T&>(value).fields(check);
            const_cast<T&>(value).fields(*this);  // fields() is not const, because the decoder uses it too.
        }
    }
    void write(const std::string& text) {
        write(static_cast<std::uint32_t>(text.size()));
        bytes_ += text;
    }
    void write(const std::chrono::milliseconds& duration) { write(std::int64_t{duration.count()}); }
    template <class T>
    void write(const std::optional<T>& maybe) {
        write(maybe.has_value());
        if (maybe) write(*maybe);
    }
    template <class T>
    void write(const std::vector<T>& items) {
        write(static_cast<std::uint32_t>(items.size()));
        for (const T& item : items) write(item);
    }
    template <class... T>
    void write(const std::variant<T...>& choice) {
        write(static_cast<std::uint8_t>(choice.index()));
        std::visit([this](const auto& chosen) { this->write(chosen); }, choice);
    }

    std::string bytes_;
};

class Decoder {
public:
    explicit Decoder(std::string_view bytes) : rest_(bytes) {}
    void operator()(auto&... values) { (read(values), ...); }
    bool finished() const { return rest_.empty(); }

private:
    std::string_view take(std::size_t count) {
        if (count > rest_.size()) throw ProtocolError("a message is cut short");
        const std::string_view taken = rest_.substr(0, count);
        rest_.remove_prefix(count);
        return taken;
    }
    std::uint64_t number(std::size_t width) {
        std::uint64_t bits = 0;
        const std::string_view bytes = take(width);
        for (std::size_t i = 0; i < width; ++i)
            bits |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
        return bits;
    }
    template <class T>
    void read(T& value) {
        if constexpr (std::is_integral_v<T> || std::is_enum_v<T>) {
            value = static_cast<T>(number(sizeof(T)));
        } else if constexpr (!std::is_empty_v<T>) {
            value.fields(*this);
        }
    }
    void read(std::string& text) { text = take(number(4)); }
    void read(std::chrono::milliseconds& duration) { duration = std::chrono::milliseconds(number(8)); }
    template <class T>
    void read(std::optional<T>& maybe) {
        maybe.reset();
        if (number(1) != 0) read(maybe.emplace());
    }
    template <class T>
    void read(std::vector<T>& items) {
        static_assert(!std::is_empty_v<T>, "each item must use up input, or a false count would allocate");
        items.clear();
        for (auto count = number(4); count > 0; --count) read(items.emplace_back());
    }
    template <class... T>
    void read(std::variant<T...>& choice) {
        auto index = number(1);
        if (index >= sizeof...(T)) throw ProtocolError("a message is of an unknown kind");
        ((index-- == 0 ? read(choice.template emplace<T>()) : void()), ...);
    }

    std::string_view rest_;
};

std::string encode(const auto& message) {
    Encoder encoder;
    encoder(message);
    return encoder.take();
}

template <class Message>
Message decode(std::string_view bytes) {
    Message message{};
    Decoder decoder(bytes);
    decoder(message);
    if (!decoder.finished()) throw ProtocolError("a message has bytes left over");
    return message;
}

}  // namespace rankrun::wire
