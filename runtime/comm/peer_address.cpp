#include "peer_address.hpp"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "os/environment.hpp"
#include "wire/codec.hpp"

namespace rankrun::comm {
namespace {

// Change this version whenever PeerAddress's fields, the tag layout or a collective's message pattern
// changes.
constexpr std::string_view kAddressVersion = "rankrun-comm 1\n";

std::string own_host_name() {
    std::array<char, 256> name{};
    ::gethostname(name.data(), name.size() - 1);
    return name.data();
}

std::string own_boot_id() {
    std::array<char, 64> id{};
    const os::UniqueFd file(::open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC));
    return file && ::read(file.get(), id.data(), id.size() - 1) > 0 ? id.data() : "";
}

std::string own_cpu_mask() {
    std::array<cpu_set_t, 8> sets{};  // 8192 CPUs, the kernel's limit
    ::sched_getaffinity(0, sizeof sets, sets.data());
    std::string mask(reinterpret_cast<const char*>(sets.data()), sizeof sets);
    mask.erase(mask.find_last_not_of('\0') + 1);
    return mask;
}

int placement_variable(const char* name, int otherwise) {
    const char* const value = std::getenv(name);
    return static_cast<int>(os::parse_integer(value == nullptr ? "" : value).value_or(otherwise));
}

}  // namespace

std::string write_address(const BeaconAddress& beacon, std::string worker) {
    const PeerAddress address{.host = own_host_name(),
                              .boot_id = own_boot_id(),
                              .node_rank = placement_variable("RANKRUN_NODE_RANK", 0),
                              .ring_position = placement_variable("RANKRUN_RING_POSITION", -1),
                              .cpus = own_cpu_mask(),
                              .beacon = beacon,
                              .worker = std::move(worker)};
    return std::string(kAddressVersion) + wire::encode(address);
}

PeerAddress read_address(std::string_view bytes) {
    if (!bytes.starts_with(kAddressVersion)) {
        throw ProtocolError("a peer uses another version of the communicator; build all ranks with the same");
    }
    return wire::decode<PeerAddress>(bytes.substr(kAddressVersion.size()));
}

}  // namespace rankrun::comm
