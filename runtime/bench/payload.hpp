// A benchmark buffer in host or device memory, and the data patterns that fill and verify it.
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

    /// Returns the buffer to pass to the communicator, which may be device memory.
    std::span<std::byte> bytes() const { return bytes_; }
    /// Returns the host's copy of the buffer. For a device buffer, download() updates this copy, and upload()
    /// writes it to the device.
    std::span<std::byte> host() { return std::as_writable_bytes(doubles()).first(bytes_.size()); }
    std::span<double> doubles() { return host_; }
    void upload();
    void download();

private:
    std::vector<double> host_;
    std::optional<DeviceMemory> device_;
    std::span<std::byte> bytes_;
};

/// Fills a message with bytes that depend on their offset, the sender, the receiver and the round.
void fill_message(std::span<std::byte> message, int from, int to, long round);
bool is_message(std::span<const std::byte> message, int from, int to, long round);

/// Fills a vector with whole numbers, so that sums are exact in any order.
void fill_addends(std::span<double> addends, int rank, long round);
bool is_sum(std::span<const double> sums, std::span<const int> ranks, long round);

}  // namespace rankrun::bench
