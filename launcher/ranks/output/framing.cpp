#include "ranks/output/framing.hpp"

#include <algorithm>
#include <utility>

namespace rankrun::launcher {
namespace {

constexpr char kBegin = '\x1c', kEnd = '\x1d', kNewline = '\x1e', kEscape = '\x1f';
constexpr char kEscapedOffset = 0x20;

// These two functions are the fast path. Output seldom contains a marker byte, so they do nearly all of the
// work, and they leave the searching to the C library.
bool has_mark(std::string_view bytes, std::initializer_list<char> marks) {
    return std::ranges::any_of(marks,
                               [bytes](char mark) { return bytes.find(mark) != std::string_view::npos; });
}

void append_swapping(std::string& output, std::string_view bytes, char from, char to) {
    const std::size_t start = output.size();
    output.append(bytes);
    for (std::size_t at = bytes.find(from); at != std::string_view::npos; at = bytes.find(from, at + 1))
        output[start + at] = to;
}

void append_escaped(std::string& frame, std::string_view bytes) {
    if (!has_mark(bytes, {kBegin, kEnd, kNewline, kEscape}))
        return append_swapping(frame, bytes, '\n', kNewline);
    for (const char byte : bytes) {
        if (byte >= kBegin && byte <= kEscape) {
            frame += {kEscape, static_cast<char>(byte + kEscapedOffset)};
        } else {
            frame += byte == '\n' ? kNewline : byte;
        }
    }
}

}  // namespace

// The frame gets a newline at short intervals, because Slurm searches for the first newline again for each 1
// KiB message.
void make_frame(std::string& frame, std::string_view bytes) {
    constexpr std::size_t kLine = 169;  // six such lines fill one of Slurm's messages
    frame = kBegin;
    for (; bytes.size() > kLine; bytes.remove_prefix(kLine)) {
        append_escaped(frame, bytes.substr(0, kLine));
        frame += '\n';
    }
    append_escaped(frame, bytes);
    frame += {kEnd, '\n'};
}

void FrameReader::take(std::string_view line, std::string& output) {
    if (in_frame_ && !escaped_ && !has_mark(line, {kEnd, kEscape}))
        return append_swapping(output, line, kNewline, '\n');
    bool is_foreign = false;
    for (const char byte : line) {
        if (!in_frame_) {
            in_frame_ = byte == kBegin;
            // A pseudo-terminal may put a carriage return before a newline.
            const bool is_text = !in_frame_ && byte != '\r';
            if (is_text) output += byte;
            is_foreign |= is_text;
        } else if (std::exchange(escaped_, false)) {
            output += static_cast<char>(byte - kEscapedOffset);
        } else if (byte == kEscape || byte == kEnd) {
            escaped_ = byte == kEscape;
            in_frame_ = escaped_;
        } else {
            output += byte == kNewline ? '\n' : byte;
        }
    }
    if (is_foreign && !in_frame_) output += '\n';
}

}  // namespace rankrun::launcher
