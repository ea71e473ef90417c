#include "start/rendezvous/place.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "link/addresses.hpp"
#include "os/files.hpp"
#include "os/random.hpp"
#include "os/system_error.hpp"
#include "wire/codec.hpp"
#include "wire/handshake.hpp"

namespace rankrun::launcher {
namespace {

// Creates the key file. Nodes that share the folder may all try at once: link() publishes the complete file
// atomically, and succeeds for only one of them.
void make_key(const std::filesystem::path& file) {
    os::make_private_folders(file.parent_path());
    const std::string draft = file.string() + '.' + os::random_hex(12);
    os::publish_file(draft, os::random_hex(64) + '\n');
    const int code = ::link(draft.c_str(), file.c_str()) == 0 ? 0 : errno;
    ::unlink(draft.c_str());
    if (code != 0 && code != EEXIST) throw os::SystemError("cannot make " + file.string(), code);
}

std::string read_key(const std::string& file) {
    constexpr std::size_t kLongest = 4096;
    if (::access(file.c_str(), F_OK) != 0) make_key(file);
    std::string secret = os::read_private_file(file, kLongest).value_or("");
    struct stat status {};
    if (::stat(file.c_str(), &status) != 0 || (status.st_mode & 077) != 0)
        throw Error(file + " is open to other users; give it mode 600, or remove it");
    secret.erase(secret.find_last_not_of(" \t\r\n") + 1);
    if (secret.size() < wire::kShortestToken)
        throw Error(fmt::format("{} holds fewer than {} characters; remove it", file, wire::kShortestToken));
    return secret;
}

struct SharedKey {
    std::string secret;
    std::string source;  ///< "RANKRUN_TOKEN", or the path of the key file
};

// Returns RANKRUN_TOKEN if it is set, or else the key in ~/.config/rankrun/key, which is created on first
// use.
SharedKey shared_key(const os::Environment& environment) {
    if (const std::string token = environment.text("RANKRUN_TOKEN"); !token.empty()) {
        wire::check_token_length(token, "RANKRUN_TOKEN");
        return {token, "RANKRUN_TOKEN"};
    }
    const std::string home = environment.text("HOME"), file = home + "/.config/rankrun/key";
    try {
        if (home.empty()) throw Error("HOME is not set");
        return {read_key(file), file};
    } catch (const Error& error) {
        throw Error(fmt::format("the nodes need a key: {}; or set RANKRUN_TOKEN to the same secret on each",
                                error.what()));
    }
}

}  // namespace

RendezvousPlace::RendezvousPlace(const RendezvousOptions& options, const Role& role, bool may_fail_over,
                                 const os::Environment& environment)
    : options_(options), role_(role) {
    std::string address = options.endpoint.empty() ? options.address : options.endpoint;
    const std::string folder =
        options.folder.empty() ? environment.text("RANKRUN_COORD_DIR") : options.folder;
    if (address.empty() && folder.empty()) address = environment.text("RANKRUN_ADDR");
    if (address.empty() && (folder.empty() || !options.node_rank))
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
    if (!may_fail_over) return;
    if (environment.text("HOME").empty())
        throw Error("--failover with a range of nodes and an address needs a home folder; set HOME");
    file_ = fmt::format("{}/.config/rankrun/job-{}", environment.text("HOME"), endpoint_.text());
    lock_.emplace(file_ + ".lock");
}

std::string RendezvousPlace::advice_on_keys() const {
    return fmt::format(
        "this node's is {}. Copy ~/.config/rankrun/key from one node to the others, or set RANKRUN_TOKEN to "
        "the same secret on each",
        key_source_);
}

bool RendezvousPlace::on_loopback() const {
    // Under torchrun, node 0 may call itself localhost while the other nodes use its name.
    return !is_folder() && options_.endpoint.empty() &&
           (endpoint_.host == "localhost" || os::is_loopback(endpoint_.host));
}

std::optional<JobFile> RendezvousPlace::read() const {
    const auto bytes = file_.empty() ? std::nullopt : os::read_private_file(file_, std::size_t{1} << 20);
    try {
        return bytes ? std::optional(wire::decode<JobFile>(*bytes)) : std::nullopt;
    } catch (const ProtocolError&) {
        throw Error(file_ + " is from another version of rankrun; remove it, unless that job still runs");
    }
}

RendezvousPlace::Ways RendezvousPlace::look_up(const std::optional<JobFile>& file) const {
    Ways ways{.key = is_folder() && file ? file->server.key : key_};
    for (const std::string& address : is_folder() ? std::vector<std::string>() : addresses_of(endpoint_.host))
        ways.endpoints.push_back({address, endpoint_.port});
    for (const os::Endpoint& endpoint : file ? ways_to(file->server) : std::vector<os::Endpoint>())
        ways.endpoints.push_back(endpoint);
    return ways;
}

bool RendezvousPlace::may_serve() const {
    return options_.node_rank ? options_.node_rank == 0
           : options_.serves  ? *options_.serves
                              : is_this_host(endpoint_.host) || leads_here(endpoint_.host);
}

HubListener RendezvousPlace::claim() const {
    if (is_folder()) return listen_anywhere();
    try {
        return {os::listen_tcp({!on_loopback()            ? ""
                                : endpoint_.host == "::1" ? "::1"
                                                          : "127.0.0.1",
                                endpoint_.port}),
                {Contact(), key_}};
    } catch (const os::SystemError& error) {
        if (options_.node_rank || error.code() != EADDRINUSE) throw;
        return {};
    }
}

HubListener RendezvousPlace::listen_anywhere() const {
    HubListener server = listen_for_launchers(options_, role_, on_loopback());
    if (!is_folder()) server.contact_info.key = key_;
    return server;
}

std::function<void()> RendezvousPlace::writing(JobFile content) {
    return [this, number = ++asked_, bytes = wire::encode(content)] {
        const std::lock_guard guard(mutex_);
        if (file_.empty() || number < written_) return;
        written_ = number;
        os::make_private_folders(std::filesystem::path(file_).parent_path());
        os::publish_file(file_, bytes);
    };
}

void RendezvousPlace::withdraw() {
    const std::lock_guard guard(mutex_);
    written_ = std::numeric_limits<int>::max();
    if (!file_.empty() && !options_.keep_files) ::unlink(file_.c_str());
}

JobLock::~JobLock() {
    if (!file_) return;
    // Release the lock first. Otherwise two launchers that leave together would each see the other's lock.
    file_.reset();
    file_.reset(::open(path_.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
    if (file_ && lock(F_WRLCK)) ::unlink(path_.c_str());
}

bool JobLock::hold_first() {
    os::make_private_folders(std::filesystem::path(path_).parent_path());
    file_.reset(::open(path_.c_str(), O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600));
    if (!file_) throw os::SystemError("cannot open " + path_);
    struct stat status {};
    // If the file has no links, the last holder has just removed it.
    const bool is_first = lock(F_WRLCK) && ::fstat(file_.get(), &status) == 0 && status.st_nlink > 0;
    if (is_first) {
        lock(F_RDLCK);
    } else {
        file_.reset();
    }
    return is_first;
}

// The first holder has created the file. It is missing here if that holder's host does not share this folder.
void JobLock::hold() {
    if (!file_) file_.reset(::open(path_.c_str(), O_RDWR | O_CLOEXEC | O_NOFOLLOW));
    if (file_) lock(F_RDLCK);
}

// An OFD lock belongs to the open file, so the front and the agent hold it together. NFS supports such locks.
bool JobLock::lock(short kind) {
    const struct flock whole { .l_type = kind, .l_whence = SEEK_SET };
    return ::fcntl(file_.get(), F_OFD_SETLK, &whole) == 0 || (errno != EAGAIN && errno != EACCES);
}

}  // namespace rankrun::launcher
