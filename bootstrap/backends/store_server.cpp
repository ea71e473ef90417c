// The server side of the env backend: rank 0's sockets, which carry bytes to and from the Store.
//
// Every round needs rank 0 anyway, so the server has no thread and runs only inside rank 0's own calls. It
// stops listening once every rank has joined, which frees the port for the next job.

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <fmt/core.h>
#include <algorithm>
#include <list>

#include "backends/store.hpp"
#include "backends/store_sockets.hpp"
#include "os/peer_user.hpp"
#include "os/system_error.hpp"

namespace rankrun::bootstrap::store {
namespace {

constexpr std::size_t kSpareConnections = 64;

os::UniqueFd listen_for_ranks(const os::Endpoint& bound) {
    try {
        return os::listen_tcp(bound);
    } catch (const os::SystemError& error) {
        // The address is not local but may be forwarded to this host, as a Kubernetes service's is. Listen on
        // all addresses instead.
        if (error.code() == EADDRNOTAVAIL && !os::is_loopback(bound.host))
            return os::listen_tcp({"", bound.port});
        if (error.code() != EADDRINUSE) throw;
        throw Error(
            fmt::format("{}; another job may be meeting there, so choose another port", error.what()));
    }
}

// Returns the reason to refuse the peer, or "" if the peer runs as the same user.
std::string objection_to_user(int fd) {
    const std::optional<uid_t> user = os::tcp_peer_user(fd);
    if (!user)
        return "the kernel did not tell which user it runs as; set RANKRUN_TOKEN to the same secret for all";
    return *user == ::geteuid() ? "" : fmt::format("it runs as another user (uid {})", *user);
}

class Server final : public Transport {
public:
    Server(const os::Endpoint& bound, const Choice& choice, const Place& place, const Options& options)
        : self_(place.identity),
          member_(options.member),
          has_token_(!choice.token.empty()),
          store_({self_.size, place.job, choice.token, options.member, choice.address.text()}) {
        if (self_.size > 1) listener_ = listen_for_ranks(bound);
        exchange("", Wait(options.timeout, options.interrupted));
    }

    Identity identity() const override { return self_; }

    std::vector<std::string> exchange(std::string share, const Wait& wait) override {
        store_.contribute(std::move(share));
        std::optional<Outcome> outcome;
        while (!(outcome = store_.conclude())) {
            step(wait.slice(), true);
            if (!wait.goes_on()) store_.time_out(wait.limit());
        }
        // Stop listening before anyone gets the outcome. Otherwise a rank that calls connect() again at once
        // would reach this old store.
        listener_.reset();
        for (auto client = clients_.begin(); client != clients_.end();) {
            const Store::Peer& peer = store_.peer(client->fd.get());
            client = peer.rank < 0 && !peer.dismissed ? drop(client) : std::next(client);
        }

        const bool done = outcome->kind == Outcome::Kind::done;
        const Wait linger = wait.another(kDiagnosisTime);
        while (!unserved().empty() && (linger.goes_on() || (done && wait.goes_on()))) {
            step(std::max(linger.slice(), wait.slice()), false);
        }
        if (done && !unserved().empty()) {
            throw Timeout(
                fmt::format("{} stopped reading from the store", name_members(member_, unserved())));
        }
        return outcome->take();
    }

private:
    struct Client {
        os::UniqueFd fd;
        std::size_t sent = 0;  ///< bytes already sent of the first message in its outbox
    };
    using Clients = std::list<Client>;  // oldest first

    std::vector<int> unserved() {
        std::vector<int> ranks;
        for (const Client& client : clients_) {
            const Store::Peer& peer = store_.peer(client.fd.get());
            if (!peer.outbox.empty() && peer.rank >= 0) ranks.push_back(peer.rank);
        }
        std::sort(ranks.begin(), ranks.end());
        return ranks;
    }

    Clients::iterator drop(Clients::iterator client) {
        store_.close(client->fd.get());
        return clients_.erase(client);
    }

    // Closes the oldest unauthenticated connection, and returns false if there is none. A real participant
    // that is dropped at this stage connects again.
    bool drop_oldest_unauthenticated() {
        const auto oldest = std::find_if(clients_.begin(), clients_.end(), [&](const Client& client) {
            return !store_.peer(client.fd.get()).handshake.accepted();
        });
        if (oldest == clients_.end()) return false;
        drop(oldest);
        return true;
    }

    void step(Duration patience, bool reading) {
        std::vector<pollfd> watched;
        for (const Client& client : clients_) {
            const bool writing = !store_.peer(client.fd.get()).outbox.empty();
            const auto events = static_cast<short>((reading ? POLLIN : 0) | (writing ? POLLOUT : 0));
            watched.push_back({events == 0 ? -1 : client.fd.get(), events, 0});
        }
        if (listener_) watched.push_back({listener_.get(), POLLIN, 0});
        if (::poll(watched.data(), watched.size(), static_cast<int>(patience.count())) <= 0) return;

        auto state = watched.begin();
        for (auto client = clients_.begin(); client != clients_.end(); ++state) {
            const bool open = state->revents == 0 || ((!reading || read_from(*client)) && write_to(*client));
            client = open ? std::next(client) : drop(client);
        }
        if (listener_ && state->revents != 0) admit();
    }

    // read_from() and write_to() return whether the connection stays open.
    bool read_from(const Client& client) {
        const ssize_t count = ::recv(client.fd.get(), buffer_.data(), buffer_.size(), 0);
        if (count > 0) store_.receive(client.fd.get(), {buffer_.data(), static_cast<std::size_t>(count)});
        return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
    }

    bool write_to(Client& client) {
        Store::Peer& peer = store_.peer(client.fd.get());
        while (!peer.outbox.empty()) {
            const auto rest = std::string_view(*peer.outbox.front()).substr(client.sent);
            const ssize_t count = ::send(client.fd.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
            if (count < 0) return errno == EAGAIN || errno == EINTR;
            client.sent += static_cast<std::size_t>(count);
            if (client.sent < peer.outbox.front()->size()) continue;
            peer.outbox.pop_front();
            client.sent = 0;
        }
        return !peer.dismissed;
    }

    // Accepts a connection only if one more descriptor is free, because looking up the peer's user needs one.
    os::UniqueFd accept_with_descriptor_to_spare() const {
        const os::UniqueFd spare(::fcntl(listener_.get(), F_DUPFD_CLOEXEC, 0));
        return os::accept_connection(listener_.get());
    }

    // Accepts only a few connections per call, so that a flood of them neither starves the existing clients
    // nor evicts them before their messages are read.
    void admit() {
        for (std::size_t i = 0; i < kSpareConnections / 4; ++i) {
            os::UniqueFd fd = accept_with_descriptor_to_spare();
            if (!fd) {
                // accept() reports a lack of descriptors even if no connection is pending. Only on the first
                // try, right after poll(), is one known to be pending.
                if (i == 0 && (errno == EMFILE || errno == ENFILE) && !drop_oldest_unauthenticated()) {
                    throw Error(
                        fmt::format("{0} 0 needs a file descriptor for each of {1} {0}s; raise its limit "
                                    "with ulimit -n, or use the file backend",
                                    member_, self_.size));
                }
                return;
            }
            if (clients_.size() >= self_.size + kSpareConnections) drop_oldest_unauthenticated();
            store_.open(fd.get(), has_token_ ? "" : objection_to_user(fd.get()));
            clients_.push_back({std::move(fd)});
        }
    }

    Identity self_;
    std::string member_;
    bool has_token_;
    Store store_;
    os::UniqueFd listener_;
    Clients clients_;
    std::vector<char> buffer_ = std::vector<char>(65536);
};

}  // namespace

std::unique_ptr<Transport> serve(const os::Endpoint& bound, const Choice& choice, const Options& options) {
    return std::make_unique<Server>(bound, choice, choice.place.value_or(Place{}), options);
}

}  // namespace rankrun::bootstrap::store
