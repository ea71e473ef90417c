// A benchmark's buffer, on the host or on the device, and the contents that it is checked against.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <rankrun/comm/device.hpp>

namespace rankrun::bench {

class Payload {
public:
    Payload(std::size_t bytes, bool on_device);

    /// For the communicator.
    std::span<std::byte> bytes() const { return bytes_; }
    /// For the host, which sees what is on the device after download(), and gives it its own by upload().
    std::span<std::byte> host() { return std::as_writable_bytes(doubles()).first(bytes_.size()); }
    std::span<double> doubles() { return host_; }
    void upload();
    void download();

private:
    std::vector<double> host_;
    std::optional<DeviceMemory> device_;
    std::span<std::byte> bytes_;
};

/// Bytes that depend on their place, on who sends them to whom, and on the round.
void fill_message(std::span<std::byte> message, int from, int to, long round);
bool is_message(std::span<const std::byte> message, int from, int to, long round);

/// Whole numbers, so that their sum is exact in any order.
void fill_addends(std::span<double> addends, int rank, long round);
bool is_sum(std::span<const double> sums, std::span<const int> ranks, long round);

}  // namespace rankrun::bench
