#include "report.hpp"

#include <fmt/core.h>
#include <array>
#include <cerrno>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>

#include <rankrun/comm/capabilities.hpp>

namespace rankrun::bench {
namespace {

using Json = nlohmann::ordered_json;

void print_json(const Json& object) {
    print_line(object.dump(-1, ' ', false, Json::error_handler_t::replace));
}

double rounded(double value) {
    return std::round(value * 1e4) / 1e4;
}

double megabytes_per_second(const Result& result) {
    return result.usec > 0 ? static_cast<double>(result.bytes) / result.usec : 0;
}

Json result_object(const Communicator& comm, const Settings& settings, const Result& result) {
    return {{"test", settings.test},          {"ranks", comm.size()},
            {"nodes", comm.nodes()},          {"backend", std::string(comm.backend())},
            {"bytes", result.bytes},          {"usec", rounded(result.usec)},
            {"verified", result.verified},    {"memory", settings.cuda ? "cuda" : "host"},
            {"iterations", result.iterations}};
}

Json device_object(const Device& device) {
    return {{"device", device.ordinal}, {"uuid", device.uuid}, {"pci", device.pci}};
}

std::string device_text(const Device& device) {
    return fmt::format("device {}, {} at {}", device.ordinal, device.uuid, device.pci);
}

const char* yes_or_no(bool yes) {
    return yes ? "yes" : "no";
}

}  // namespace

void print_line(const std::string& line) {
    if (std::fputs((line + '\n').c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
        throw Error(fmt::format("cannot write the results: {}", std::strerror(errno)));
    }
}

std::string version_line() {
    const BuildInfo build = build_info();
    return fmt::format("rankrun-bench {} (UCX {}, {} CUDA support)", build.version, build.ucx_version,
                       build.cuda ? "with" : "without");
}

void print_transports(const Settings& settings) {
    const BuildInfo build = build_info();
    const Capabilities found = probe_capabilities();
    if (settings.json) {
        Json devices = Json::array();
        for (const Device& device : found.devices) devices.push_back(device_object(device));
        print_json({{"ucx_version", build.ucx_version},
                    {"transports", found.transports},
                    {"ucx_cuda", found.ucx_cuda},
                    {"cuda_built", build.cuda},
                    {"cuda_devices", devices},
                    {"cuda_problem", cuda_problem().empty() ? Json() : Json(cuda_problem())}});
        return;
    }
    print_line(fmt::format("UCX {}", build.ucx_version));
    for (const std::string& transport : found.transports) print_line("  " + transport);
    print_line(fmt::format("UCX moves CUDA memory: {}", yes_or_no(found.ucx_cuda)));
    print_line(found.devices.empty() ? "CUDA: " + cuda_problem() : "CUDA:");
    for (const Device& device : found.devices) print_line("  " + device_text(device));
}

void print_devices(Communicator& comm, const Settings& settings) {
    const std::optional<Device> device = comm.device();
    if (!device) throw CudaError("this rank has no GPU; start it with rankrun, or set RANKRUN_DEVICE");
    const std::string host = comm.link(comm.rank()).host;
    Json object = {{"test", settings.test}, {"rank", comm.rank()}, {"host", host}};
    object.update(device_object(*device));
    const std::string line = settings.json
                                 ? object.dump(-1, ' ', false, Json::error_handler_t::replace)
                                 : fmt::format("rank {} on {}: {}", comm.rank(), host, device_text(*device));
    if (comm.rank() != 0) return comm.send(0, 0, line);
    print_line(line);
    for (int peer = 1; peer < comm.size(); ++peer) {
        std::array<char, 2048> text{};
        print_line({text.data(), comm.recv(peer, 0, text).bytes});
    }
}

void print_heading(const Communicator& comm, const Settings& settings) {
    if (settings.json) return;
    print_line(fmt::format("# rankrun-bench {}: {} rank{} on {} node{}, backend {}, {} memory", settings.test,
                           comm.size(), comm.size() == 1 ? "" : "s", comm.nodes(),
                           comm.nodes() == 1 ? "" : "s", comm.backend(), settings.cuda ? "cuda" : "host"));
    print_line(fmt::format("{:<12}{:>18}{:>12}{:>10}", "# Size",
                           settings.test == "bandwidth" ? "Bandwidth (MB/s)" : "Latency (us)", "Iterations",
                           "Verified"));
}

void print_result(const Communicator& comm, const Settings& settings, const Result& result) {
    const bool is_rate = settings.test == "bandwidth";
    if (!settings.json) {
        return print_line(fmt::format("{:<12}{:>18.2f}{:>12}{:>10}", result.bytes,
                                      is_rate ? megabytes_per_second(result) : result.usec, result.iterations,
                                      yes_or_no(result.verified)));
    }
    Json object = result_object(comm, settings, result);
    if (is_rate) object["mb_per_s"] = rounded(megabytes_per_second(result));
    print_json(object);
}

void print_epoch(const Communicator& comm, const Settings& settings, const Result& result) {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    const double time = static_cast<double>(std::chrono::floor<std::chrono::microseconds>(now).count()) / 1e6;
    if (!settings.json) {
        return print_line(fmt::format("epoch {}: {} ranks on {} node{}, time {:.6f}, verified {}",
                                      comm.epoch(), comm.size(), comm.nodes(), comm.nodes() == 1 ? "" : "s",
                                      time, yes_or_no(result.verified)));
    }
    Json object = result_object(comm, settings, result);
    object["epoch"] = comm.epoch();
    object["members"] = std::vector<int>(comm.members().begin(), comm.members().end());
    object["time"] = time;
    print_json(object);
}

}  // namespace rankrun::bench
