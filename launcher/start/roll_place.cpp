#include "start/roll_place.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "os/files.hpp"
#include "os/system_error.hpp"
#include "start/hosts.hpp"
#include "start/key_file.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

bool leads_here(const std::string& host) {
    if (is_this_host(host)) return true;
    const std::vector<std::string> addresses = os::resolve(host);
    return std::any_of(addresses.begin(), addresses.end(), is_this_host);
}

}  // namespace

RollPlace::RollPlace(const JobSpec& spec, const os::Environment& environment)
    : spec_(spec), environment_(environment) {
    std::string address = spec.torch.endpoint.empty() ? spec.coord_address : spec.torch.endpoint;
    const std::string folder =
        spec.coord_dir.empty() ? environment.text("RANKRUN_COORD_DIR") : spec.coord_dir;
    if (address.empty() && folder.empty()) address = environment.text("RANKRUN_ADDR");
    if (address.empty() && (folder.empty() || !spec.node_rank))
        throw Error(
            "a range in -N is for launchers that you start, with --coord-addr, or with -d and --node-rank; "
            "in an allocation or with -H, use --spare-nodes");
    if (address.empty()) {
        file_ = std::filesystem::absolute(folder) / "rankrun-roll";
        lock_.emplace(file_ + ".lock");
        return;
    }
    endpoint_ = os::Endpoint::parse(address);
    SharedKey key = shared_key(environment);
    key_ = std::move(key.secret);
    key_source_ = key.source == "RANKRUN_TOKEN" ? key.source : "in " + key.source;
    if (!spec.is_open() || !spec.node_rules.failover) return;
    if (environment.text("HOME").empty())
        throw Error("--failover with a range of nodes and an address needs a home folder; set HOME");
    file_ = fmt::format("{}/.config/rankrun/job-{}", environment.text("HOME"), endpoint_.text());
    lock_.emplace(file_ + ".lock");
}

std::string RollPlace::advice_on_keys() const {
    return fmt::format(
        "this node's is {}. Copy ~/.config/rankrun/key from one node to the others, or set RANKRUN_TOKEN to "
        "the same secret on each",
        key_source_);
}

bool RollPlace::on_loopback() const {
    return !is_folder() && (endpoint_.host == "localhost" || os::is_loopback(endpoint_.host));
}

std::optional<JobFile> RollPlace::read() const {
    const auto bytes = file_.empty() ? std::nullopt : os::read_private_file(file_, std::size_t{1} << 20);
    try {
        return bytes ? std::optional(wire::decode<JobFile>(*bytes)) : std::nullopt;
    } catch (const ProtocolError&) {
        throw Error(file_ + " is from another version of rankrun; remove it, unless that job still runs");
    }
}

RollPlace::Ways RollPlace::look_up(const std::optional<JobFile>& file) const {
    Ways ways{.key = is_folder() && file ? file->desk.key : key_};
    for (const std::string& address : is_folder() ? std::vector<std::string>() : os::resolve(endpoint_.host))
        ways.endpoints.push_back({address, endpoint_.port});
    for (const os::Endpoint& endpoint : file ? ways_to(file->desk) : std::vector<os::Endpoint>())
        ways.endpoints.push_back(endpoint);
    return ways;
}

bool RollPlace::may_serve() const {
    return spec_.node_rank      ? spec_.node_rank == 0
           : spec_.torch.serves ? *spec_.torch.serves
                                : leads_here(endpoint_.host);
}

HubListener RollPlace::claim() const {
    if (is_folder()) return listen_anywhere();
    try {
        return {os::listen_tcp({on_loopback() ? "127.0.0.1" : "", endpoint_.port}), {Contact(), key_}};
    } catch (const os::SystemError& error) {
        if (spec_.node_rank || error.code() != EADDRINUSE) throw;
        return {};
    }
}

HubListener RollPlace::listen_anywhere() const {
    HubListener desk = listen_for_launchers(spec_, environment_, on_loopback());
    if (!is_folder()) desk.invitation.key = key_;
    return desk;
}

std::function<void()> RollPlace::writing(JobFile content) {
    return [this, number = ++asked_, bytes = wire::encode(content)] {
        const std::lock_guard guard(mutex_);
        if (file_.empty() || number < written_) return;
        written_ = number;
        os::make_private_folders(std::filesystem::path(file_).parent_path());
        os::publish_file(file_, bytes);
    };
}

void RollPlace::vacate() {
    const std::lock_guard guard(mutex_);
    written_ = std::numeric_limits<int>::max();
    if (!file_.empty() && !spec_.keep_files) ::unlink(file_.c_str());
}

}  // namespace rankrun::launcher
