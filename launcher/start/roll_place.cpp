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
        return;
    }
    endpoint_ = os::Endpoint::parse(address);
    SharedKey key = shared_key(environment);
    key_ = std::move(key.secret);
    key_source_ = key.source == "RANKRUN_TOKEN" ? key.source : "in " + key.source;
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

std::optional<Invitation> RollPlace::look_up() const {
    if (!is_folder())
        return Invitation{.addresses = os::resolve(endpoint_.host), .port = endpoint_.port, .key = key_};
    const auto bytes = os::read_private_file(file_, std::size_t{1} << 20);
    return bytes ? std::optional(wire::decode<Invitation>(*bytes)) : std::nullopt;
}

bool RollPlace::may_serve() const {
    return spec_.node_rank      ? spec_.node_rank == 0
           : spec_.torch.serves ? *spec_.torch.serves
                                : leads_here(endpoint_.host);
}

HubListener RollPlace::claim() const {
    if (is_folder()) {
        HubListener desk = listen_for_launchers(spec_, environment_, false);
        os::make_private_folders(std::filesystem::path(file_).parent_path());
        os::publish_file(file_, wire::encode(desk.invitation));
        return desk;
    }
    try {
        return {os::listen_tcp({on_loopback() ? "127.0.0.1" : "", endpoint_.port}), {.key = key_}};
    } catch (const os::SystemError& error) {
        if (spec_.node_rank || error.code() != EADDRINUSE) throw;
        return {};
    }
}

void RollPlace::vacate() const {
    if (is_folder() && !spec_.keep_files) ::unlink(file_.c_str());
}

}  // namespace rankrun::launcher
