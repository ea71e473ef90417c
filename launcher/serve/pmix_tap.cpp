#include "serve/pmix_tap.hpp"

#include <arpa/inet.h>

#include <algorithm>
#include <cstring>

#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kHeaderSize = 16, kLengthOffset = 8;
constexpr std::size_t kLongestRequest = 4096;
constexpr std::uint64_t kFenceCommand = 3, kFinalizeCommand = 5, kWildcardRank = UINT32_MAX - 1;

std::uint32_t word_at(std::string_view bytes, std::size_t offset) {
    std::uint32_t word = 0;
    std::memcpy(&word, bytes.substr(offset, sizeof word).data(), sizeof word);
    return word;
}

// PMIx 4 packs numbers in groups of seven bits, lowest first, and doubles the signed ones. PMIx 3, which many
// builds of Open MPI 4 carry, packs them big-endian, so that a message starts with 0. Past the end, all is 0.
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
    /// Every value or array is preceded by how many items it has.
    std::uint64_t count() { return fixed_ ? number() : number() / 2; }
    std::uint64_t size() {
        if (fixed_) number(2);  // its type
        return number(8);
    }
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

PmixTap::PmixTap(std::string pmix_namespace, int job_ranks)
    : namespace_(std::move(pmix_namespace) + '\0'), job_ranks_(job_ranks) {}

void PmixTap::read(std::string_view bytes) {
    while (!bytes.empty()) {
        const bool in_header = header_.size() < kHeaderSize;
        const std::string_view piece = bytes.substr(0, in_header ? kHeaderSize - header_.size() : body_left_);
        bytes.remove_prefix(piece.size());
        if (in_header) {
            header_ += piece;
            if (header_.size() < kHeaderSize) return;
            read_header();
        } else {
            start_ += piece.substr(0, kLongestRequest - start_.size());
            body_left_ -= piece.size();
        }
        if (body_left_ > 0) continue;
        rank_ ? read_command() : read_request();
        header_.clear();
        start_.clear();
    }
}

void PmixTap::read_header() {
    const std::uint32_t length = word_at(header_, kLengthOffset);
    body_left_ = rank_ ? ntohl(length) : length;  // the request alone is in the host's byte order
    if (!rank_ && body_left_ > kLongestRequest) throw ProtocolError("not a PMIx client");
}

void PmixTap::read_request() {
    const std::size_t name = start_.find(namespace_);
    if (name == std::string::npos || start_.size() - name < namespace_.size() + sizeof(std::uint32_t)) {
        throw ProtocolError("not a client of this job");
    }
    rank_ = static_cast<int>(ntohl(word_at(start_, name + namespace_.size())));
}

void PmixTap::read_command() {
    Packed body(start_);
    if (body.count() != 1) return;
    const std::uint64_t command = body.byte();
    progress_.unfinalized = command != kFinalizeCommand;
    if (command != kFenceCommand || body.count() != 1) return;

    const std::uint64_t members = body.size();
    body.count();
    const bool ours = body.skip(body.count()) == namespace_;
    if (ours && (body.number() == kWildcardRank || members == static_cast<std::uint64_t>(job_ranks_)))
        ++progress_.fences;
}

std::string without_padding(std::string request) {
    using namespace std::string_view_literals;
    constexpr auto kPaddedEnd = "\1hash\0\0"sv;  // the kind of buffer, the store, and the spare byte
    std::uint32_t length = word_at(request, kLengthOffset);
    if (request.size() != kHeaderSize + length || !request.ends_with(kPaddedEnd)) return request;
    request.pop_back();
    --length;
    std::memcpy(&request[kLengthOffset], &length, sizeof length);
    return request;
}

}  // namespace rankrun::launcher
