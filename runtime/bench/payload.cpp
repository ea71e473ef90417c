#include "payload.hpp"

namespace rankrun::bench {
namespace {

std::byte message_byte(std::size_t at, int from, int to, long round) {
    const std::uint64_t seed = at + 0x10001ULL * from + 0x100000007ULL * to + 0x1000193ULL * round;
    return static_cast<std::byte>((seed + 1) * 0x9e3779b97f4a7c15ULL >> 56);
}

// The weight is not linear in the rank, so that a different set of ranks is unlikely to give the same sum.
double rank_weight(int rank) {
    return static_cast<double>((rank + 1ULL) * (rank + 7ULL) * 2654435761ULL % 65521 + 1);
}

double place_weight(std::size_t at, long round) {
    return static_cast<double>((at + static_cast<std::size_t>(round)) % 8191 + 1);
}

}  // namespace

Payload::Payload(std::size_t bytes, bool on_device) : host_((bytes + sizeof(double) - 1) / sizeof(double)) {
    if (on_device) device_.emplace(bytes);
    bytes_ = device_ ? device_->span() : std::as_writable_bytes(doubles()).first(bytes);
}

void Payload::upload() {
    if (device_) device_->upload(host());
}

void Payload::download() {
    if (device_) device_->download(host());
}

void fill_message(std::span<std::byte> message, int from, int to, long round) {
    for (std::size_t at = 0; at < message.size(); ++at) message[at] = message_byte(at, from, to, round);
}

bool is_message(std::span<const std::byte> message, int from, int to, long round) {
    for (std::size_t at = 0; at < message.size(); ++at) {
        if (message[at] != message_byte(at, from, to, round)) return false;
    }
    return true;
}

void fill_addends(std::span<double> addends, int rank, long round) {
    const double weight = rank_weight(rank);
    for (std::size_t at = 0; at < addends.size(); ++at) addends[at] = weight * place_weight(at, round);
}

bool is_sum(std::span<const double> sums, std::span<const int> ranks, long round) {
    double weight = 0;
    for (const int rank : ranks) weight += rank_weight(rank);
    for (std::size_t at = 0; at < sums.size(); ++at) {
        if (sums[at] != weight * place_weight(at, round)) return false;
    }
    return true;
}

}  // namespace rankrun::bench
