#include "ucx/context.hpp"

#include <dlfcn.h>
#include <fmt/core.h>
#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <memory>
#include <set>
#include <string_view>

#include "os/system_error.hpp"
#include "os/text.hpp"
#include "ucx/log.hpp"

namespace rankrun::comm {
namespace {

using UcxConfig = std::unique_ptr<ucp_config_t, decltype(&ucp_config_release)>;

using Scopes = std::initializer_list<std::string>;

// Returns the names that are set in the files which UCX reads. It has no call that tells a value's source.
std::set<std::string> names_in_ucx_files() {
    std::vector<std::filesystem::path> folders{"/etc/ucx", "."};
    if (Dl_info library{}; ::dladdr(reinterpret_cast<void*>(&ucp_config_read), &library) != 0) {
        const std::filesystem::path settings =
            std::filesystem::path(library.dli_fname).parent_path() / "../etc";
        folders.insert(folders.end(), {settings, settings / "ucx"});
    }
    for (const char* const variable : {"HOME", "UCX_CONFIG_DIR"}) {
        if (const char* const folder = std::getenv(variable)) folders.emplace_back(folder);
    }
    std::set<std::string> names;
    for (const std::filesystem::path& folder : folders) {
        std::ifstream file(folder / "ucx.conf");
        for (std::string line; std::getline(file >> std::ws, line);)
            names.insert(line.substr(0, line.find_first_of("=: \t")));
    }
    return names;
}

bool user_has_set(Scopes scopes, const std::string& field) {
    static const std::set<std::string> in_files = names_in_ucx_files();
    const auto is_set = [&](const std::string& scope) {
        const std::string name = "UCX_" + scope + field;
        return std::getenv(name.c_str()) != nullptr || in_files.contains(name);
    };
    return is_set("") || std::any_of(scopes.begin(), scopes.end(), is_set);
}

// Sets `field` for the first of `scopes`, unless the user has set it for any of `scopes` or globally. A scope
// is the prefix of a transport's variables, such as "TCP_".
void set_ucx_default(const UcxConfig& config, Scopes scopes, const std::string& field, const char* value) {
    if (user_has_set(scopes, field)) return;
    // Set both spellings. Whether UCX expects the scope's prefix depends on the field and on the UCX version.
    ucp_config_modify(config.get(), field.c_str(), value);
    if (scopes.size() > 0) ucp_config_modify(config.get(), (*scopes.begin() + field).c_str(), value);
}

UcxConfig read_ucx_config() {
    ucp_config_t* read = nullptr;
    check_ucx(ucp_config_read(nullptr, nullptr, &read), "cannot read the UCX_* variables");
    UcxConfig config(read, &ucp_config_release);
    const MutedUcxLog muted;  // a UCX version that lacks a field works without it

    // Without this, endpoints with peer error handling use TCP even within a host.
    const Scopes shared_memory = {"MM_", "SYSV_", "POSIX_"};
    set_ucx_default(config, shared_memory, "ERROR_HANDLING", "y");
    // Long messages are a quarter faster with 32 KiB segments than with 8 KiB. Only the prefixed name is set,
    // because plain SEG_SIZE would affect network cards too.
    if (!user_has_set(shared_memory, "SEG_SIZE")) ucp_config_modify(config.get(), "MM_SEG_SIZE", "32832");
    // Using only one shared-memory transport halves the cost of a worker. SysV is the one kept: its segments
    // need no space in /dev/shm, and their ids, unlike posix's /proc/PID/fd/N, do not come to name something
    // else once a worker is gone.
    set_ucx_default(config, {}, "TLS", "^posix,cma");
    // Avoids a handshake on each link, which would block the first send until the peer calls the library.
    set_ucx_default(config, {}, "RESOLVE_REMOTE_EP_ID", "off");
    // Connect without blocking: a blocking connect() to an unreachable host would overrun every deadline.
    set_ucx_default(config, {"TCP_"}, "CONN_NB", "y");
    return config;
}

constexpr const char* kRdmaAdapters = "/sys/class/infiniband";

bool is_efa_adapter(const std::string& name) {
    constexpr std::string_view kAmazon = "0x1d0f";
    return os::read_text(fmt::format("{}/{}/device/vendor", kRdmaAdapters, name)).starts_with(kAmazon);
}

bool host_has_efa() {
    std::error_code error;  // a folder that cannot be listed counts as empty
    for (std::filesystem::directory_iterator adapter(kRdmaAdapters, error), end; !error && adapter != end;
         adapter.increment(error)) {
        if (is_efa_adapter(adapter->path().filename())) return true;
    }
    return false;
}

// Tells whether a transport such as "srd/rdmap0:1" runs on EFA. Only EFA has srd, but ud_verbs runs on other
// adapters too.
bool is_efa_transport(const std::string& name) {
    if (name.starts_with("srd/")) return true;
    const auto adapter = name.find('/') + 1;
    return name.starts_with("ud_verbs/") && is_efa_adapter(name.substr(adapter, name.rfind(':') - adapter));
}

}  // namespace

void check_ucx(ucs_status_t status, const char* what) {
    if (status == UCS_OK) return;
    throw Error(fmt::format("{}: {}{}", what, ucs_status_string(status), take_ucx_complaint()));
}

std::vector<std::string> printed_transports(const std::function<void(std::FILE*)>& print,
                                            const char* marker) {
    char* data = nullptr;
    std::size_t size = 0;
    std::FILE* const stream = ::open_memstream(&data, &size);
    if (stream == nullptr) throw os::SystemError("cannot ask UCX for its transports");
    print(stream);
    std::fclose(stream);
    const std::unique_ptr<char, decltype(&std::free)> owner(data, &std::free);

    std::vector<std::string> names;
    const std::string_view text(data, size);
    for (auto at = text.find(marker); at != std::string_view::npos; at = text.find(marker, at + 1)) {
        const std::string_view line = text.substr(at, text.find('\n', at) - at);
        const auto slash = line.find('/');
        if (slash == std::string_view::npos) continue;
        const auto start = line.find_last_of(" :", slash) + 1;
        std::string name(line.substr(start, line.find(' ', slash) - start));
        if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(std::move(name));
    }
    return names;
}

// UCX's transports for EFA have no events, and a context that asks for events sends no messages over them. So
// a context asks for events exactly if it has no such transport. Ranks need not agree on this: one that asks
// for events offers its peers no EFA address, and they reach it another way.
//
// Only a context can tell which transports UCX's modules and settings leave. Opening many adapters is slow,
// so the first try goes by the host's adapters, and a second is needed only if that guess was wrong.
Context::Context() {
    filter_ucx_log();
    has_events_ = !host_has_efa();
    start();
    const std::vector<std::string> names = transports();
    const bool can_have_events = std::none_of(names.begin(), names.end(), is_efa_transport);
    if (can_have_events == has_events_) return;
    ucp_cleanup(handle_);
    has_events_ = can_have_events;
    start();
}

void Context::start() {
    ucp_params_t params{};
    params.field_mask = UCP_PARAM_FIELD_FEATURES;
    params.features = UCP_FEATURE_TAG | UCP_FEATURE_RMA;
    if (has_events_) params.features |= UCP_FEATURE_WAKEUP;
    check_ucx(ucp_init(&params, read_ucx_config().get(), &handle_),
              "cannot start UCX; check UCX_TLS and UCX_NET_DEVICES");
}

Context::~Context() {
    const MutedUcxLog muted;
    if (!kept_) ucp_cleanup(handle_);
}

bool Context::moves_cuda_memory() const {
    ucp_context_attr_t attributes{};
    attributes.field_mask = UCP_ATTR_FIELD_MEMORY_TYPES;
    check_ucx(ucp_context_query(get(), &attributes), "cannot ask UCX for its kinds of memory");
    return (attributes.memory_types & (std::uint64_t{1} << UCS_MEMORY_TYPE_CUDA)) != 0;
}

std::vector<std::string> Context::transports() const {
    return printed_transports([this](std::FILE* to) { ucp_context_print_info(get(), to); }, "resource ");
}

bool Context::moves_only_with_progress() const {
    const std::vector<std::string> names = transports();
    return std::all_of(names.begin(), names.end(), [](const std::string& name) {
        const std::string kind = name.substr(0, name.find('/'));
        return kind == "self" || kind == "tcp" || kind == "sysv" || kind == "posix" || kind == "cma";
    });
}

}  // namespace rankrun::comm
