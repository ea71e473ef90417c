#include "serve/pmix/parser.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstring>

#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kHeaderSize = 16, kTagOffset = 4, kLengthOffset = 8;
constexpr std::size_t kLongestRequest = 4096;
constexpr std::uint64_t kFenceCommand = 3, kWildcardRank = UINT32_MAX - 1;
// The commands that wait for other ranks: fence, get, connect, disconnect, group construct, group destruct.
constexpr std::array<std::uint64_t, 6> kWaitingCommands{kFenceCommand, 4, 10, 11, 24, 28};

std::uint32_t word_at(std::string_view bytes, std::size_t offset) {
    std::uint32_t word = 0;
    std::memcpy(&word, bytes.substr(offset, sizeof word).data(), sizeof word);
    return word;
}

// Reads packed values. PMIx 4 packs numbers in groups of seven bits, lowest first, and doubles signed
// numbers. PMIx 3, which many builds of Open MPI 4 include, packs them big-endian, so its messages start with
// a zero byte. Reading past the end yields 0.
class Packed {
public:
    explicit Packed(std::string_view bytes) : rest_(bytes), fixed_(bytes.starts_with('\0')) {}

    std::uint64_t byte() {
        const std::string_view first = skip(1);
        return first.empty() ? 0 : static_cast<unsigned char>(first[0]);
    }
    std::uint64_t number(int width = 4) {
        std::uint64_t value = 0;
        if (fixed_) {
            while (width-- > 0) value = value << 8 | byte();
            return value;
        }
        for (int shift = 0; shift < 64; shift += 7) {
            const std::uint64_t group = byte();
            value |= (group & 0x7f) << shift;
            if (group < 0x80) break;
        }
        return value;
    }
    /// Reads the item count that precedes every value or array.
    std::uint64_t count() { return fixed_ ? number() : number() / 2; }
    std::uint64_t size() {
        if (fixed_) number(2);  // skip the type
        return number(8);
    }
    bool ended() const { return rest_.empty(); }
    std::string_view skip(std::size_t size) {
        const std::string_view skipped = rest_.substr(0, size);
        rest_.remove_prefix(skipped.size());
        return skipped;
    }

private:
    std::string_view rest_;
    bool fixed_;
};

}  // namespace

PmixParser::PmixParser(std::string pmix_namespace, int job_ranks)
    : namespace_(std::move(pmix_namespace) + '\0'), job_ranks_(job_ranks) {}

void PmixParser::read(std::string_view bytes) {
    while (complete(sent_, bytes)) {
        if (rank_) {
            read_command();
        } else {
            read_request();
        }
        sent_ = {};
    }
}

// Before the first command, the server sends only its handshake reply. That has no header, so it is skipped.
void PmixParser::read_replies(std::string_view bytes) {
    while (commanded_ && complete(reply_, bytes)) {
        const std::uint32_t tag = word_at(reply_.header, kTagOffset);
        waits_.erase(tag);
        if (unanswered_ == tag) unanswered_.reset();
        reply_ = {};
    }
}

// Moves the bytes that belong to `message` from the front of `bytes`. Returns whether the message is
// complete.
bool PmixParser::complete(Message& message, std::string_view& bytes) const {
    const auto take = [&bytes](std::size_t most) {
        const std::string_view piece = bytes.substr(0, most);
        bytes.remove_prefix(piece.size());
        return piece;
    };
    if (message.header.size() < kHeaderSize) {
        message.header += take(kHeaderSize - message.header.size());
        if (message.header.size() < kHeaderSize) return false;
        const std::uint32_t length = word_at(message.header, kLengthOffset);
        // Only the connection request has its length in the host's byte order.
        message.body_left = rank_ ? ntohl(length) : length;
        if (!rank_ && length > kLongestRequest) throw ProtocolError("not a PMIx client");
    }
    const std::string_view piece = take(message.body_left);
    message.start += piece.substr(0, kLongestRequest - message.start.size());
    message.body_left -= piece.size();
    return message.body_left == 0;
}

void PmixParser::read_request() {
    const std::string& body = sent_.start;
    const std::size_t name = body.find(namespace_);
    if (name == std::string::npos || body.size() - name < namespace_.size() + sizeof(std::uint32_t)) {
        throw ProtocolError("not a client of this job");
    }
    rank_ = static_cast<int>(ntohl(word_at(body, name + namespace_.size())));
    const char* const version = body.data() + name + namespace_.size() + sizeof(std::uint32_t);
    std::from_chars(version, body.data() + body.size(), version_);
}

void PmixParser::read_command() {
    commanded_ = true;
    unanswered_ = word_at(sent_.header, kTagOffset);
    Packed body(sent_.start);
    if (body.count() != 1) return;
    const std::uint64_t command = body.byte();
    if (std::ranges::count(kWaitingCommands, command) > 0) waits_.insert(*unanswered_);
    if (command != kFenceCommand || body.count() != 1) return;

    const std::uint64_t members = body.size();
    body.count();
    // Count the fence only if it covers exactly this job: it must list no extra members, and no rank of
    // another job.
    const auto job_ranks = static_cast<std::uint64_t>(job_ranks_);
    if (body.skip(body.count()) != namespace_) return;
    const bool every_rank = body.number() == kWildcardRank;
    if (members != (every_rank ? 1 : job_ranks)) return;
    for (std::uint64_t member = 1; member < members; ++member) {
        const std::string_view name = body.skip(body.count());
        if (body.ended()) break;  // only the start of the message was kept
        if (name != namespace_) return;
        body.number();
    }
    ++fences_;
}

std::string without_padding(std::string request) {
    using namespace std::string_view_literals;
    constexpr auto kPaddedEnd = "\1hash\0\0"sv;  // the buffer type, the store's name, and the extra byte
    std::uint32_t length = word_at(request, kLengthOffset);
    if (request.size() != kHeaderSize + length || !request.ends_with(kPaddedEnd)) return request;
    request.pop_back();
    --length;
    std::memcpy(&request[kLengthOffset], &length, sizeof length);
    return request;
}

}  // namespace rankrun::launcher
