// The client side of the env backend, used by every rank except 0. It holds one connection to the store, and
// retries connecting until rank 0 is listening.

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <fmt/core.h>

#include "backends/store.hpp"
#include "backends/store_sockets.hpp"
#include "os/peer_user.hpp"
#include "os/system_error.hpp"
#include "wire/codec.hpp"

namespace rankrun::bootstrap::store {
namespace {

// The limit of one connection attempt, so that an address that drops packets does not keep the host's other
// addresses from being tried.
constexpr Duration kConnectLimit{3000};

class Client final : public Transport {
public:
    Client(const std::vector<std::string>& hosts, const Choice& choice, const Place& place,
           const Options& options)
        : self_(place.identity), member_(options.member), address_(choice.address.text()) {
        const Wait wait(options.timeout, options.interrupted);
        std::string trouble;
        for (std::size_t tries = 0;; ++tries) {
            try {
                open({hosts[tries % hosts.size()], choice.address.port}, wait);
                shake_hands(choice.token, wait);
                break;
            } catch (const os::SystemError& error) {
                trouble = error.what();
            } catch (const ProtocolError& error) {
                throw ProtocolError(
                    fmt::format("cannot join the job at {}: {}; check the address and RANKRUN_TOKEN",
                                address_, error.what()));
            }
            if (!wait.goes_on()) throw Timeout(fmt::format("{} ({})", no_store(wait), trouble));
            wait.pause();
        }
        frames_.set_limit(kRoundLimit);
        play(Enter{self_.rank, self_.size, place.job}, wait);
    }

    Identity identity() const override { return self_; }

    std::vector<std::string> exchange(std::string share, const Wait& wait) override {
        ++round_;
        return play(Contribute{std::move(share)}, wait);
    }

private:
    std::string no_store(const Wait& wait) const {
        return fmt::format("{} at {}", never_arrived(member_, {0}, wait.limit()), address_);
    }

    void open(const os::Endpoint& to, const Wait& wait) {
        frames_ = wire::FrameReader(wire::Handshake::kFrameLimit);
        unsent_.clear();
        fd_ = os::begin_connect_tcp(to);
        const Wait attempt = wait.another(kConnectLimit);
        int code = ETIMEDOUT;
        do {
            pollfd state{fd_.get(), POLLOUT, 0};
            if (::poll(&state, 1, static_cast<int>(wait.slice().count())) <= 0) continue;
            code = os::connect_error(fd_.get());
            break;
        } while (wait.goes_on() && attempt.goes_on());
        // Detect a TCP self-connection: while nobody listens, the kernel may pick the target port as this
        // socket's local port and connect the socket to itself.
        if (code == 0 && os::local_endpoint(fd_.get()).text() == to.text()) {
            const linger at_once{1, 0};
            ::setsockopt(fd_.get(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
            code = ECONNREFUSED;
        }
        if (code == 0) return;
        fd_.reset();
        throw os::SystemError("cannot connect to " + to.text(), code);
    }

    void shake_hands(const std::string& token, const Wait& wait) {
        wire::Handshake handshake(wire::Handshake::Role::client, kService, kVersion, token);
        std::optional<std::string> message = handshake.greeting();
        while (message) {
            const auto answer = ask(*message, wait);
            if (!answer) throw os::SystemError("what listens there does not answer", ETIMEDOUT);
            message = handshake.receive(*answer);
            if (token.empty() && !handshake.accepted()) require_own_user();
        }
    }

    void require_own_user() const {
        const std::optional<uid_t> user = os::tcp_peer_user(fd_.get());
        // The store may just have closed this connection. Throw SystemError, which makes the caller retry.
        if (!user) {
            throw os::SystemError(
                "set RANKRUN_TOKEN to the same secret for all, since the kernel did not tell which user "
                "listens there",
                ENODATA);
        }
        if (*user != ::geteuid()) {
            throw Error(
                fmt::format("cannot join the job at {}: another user (uid {}) listens there; choose another "
                            "port, or set RANKRUN_TOKEN for all if the job is meant to span users",
                            address_, *user));
        }
    }

    std::vector<std::string> play(const Request& request, const Wait& wait) {
        std::optional<std::string> answer;
        try {
            answer = ask(wire::encode(request), wait);
            if (!answer)
                answer =
                    ask(wire::encode(Request(GiveUp{round_, wait.limit()})), wait.another(kDiagnosisTime));
        } catch (const os::SystemError& error) {
            throw Error(fmt::format("{} 0 left while others waited for it ({})", member_, error.what()));
        }
        if (!answer) throw Timeout(no_store(wait));
        return wire::decode<Outcome>(*answer).take();
    }

    // Sends a message and returns the store's next message, or nothing if the deadline passes.
    std::optional<std::string> ask(std::string_view message, const Wait& wait) {
        unsent_ += wire::frame(message);
        while (true) {
            if (!unsent_.empty()) {
                const ssize_t sent = ::send(fd_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
                if (sent > 0) unsent_.erase(0, static_cast<std::size_t>(sent));
                // Ignore a failed send and let recv() report the loss: the store may have sent its reason
                // before it closed the connection.
                if (sent < 0 && errno != EAGAIN && errno != EINTR) unsent_.clear();
            }
            if (auto frame = frames_.next()) return frame;
            pollfd state{fd_.get(), static_cast<short>(POLLIN | (unsent_.empty() ? 0 : POLLOUT)), 0};
            if (::poll(&state, 1, static_cast<int>(wait.slice().count())) > 0) read_some();
            if (!wait.goes_on()) return frames_.next();
        }
    }

    void read_some() {
        const ssize_t count = ::recv(fd_.get(), buffer_.data(), buffer_.size(), 0);
        if (count > 0) {
            frames_.feed({buffer_.data(), static_cast<std::size_t>(count)});
        } else if (count == 0 || (errno != EAGAIN && errno != EINTR)) {
            const int code = count == 0 ? ECONNRESET : errno;
            throw os::SystemError("lost the connection to " + address_, code);
        }
    }

    Identity self_;
    std::string member_, address_;
    os::UniqueFd fd_;
    wire::FrameReader frames_{wire::Handshake::kFrameLimit};
    std::string unsent_;
    std::vector<char> buffer_ = std::vector<char>(65536);
    std::uint32_t round_ = 0;
};

}  // namespace

std::unique_ptr<Transport> dial(const std::vector<std::string>& hosts, const Choice& choice,
                                const Options& options) {
    return std::make_unique<Client>(hosts, choice, choice.place.value_or(Place{}), options);
}

}  // namespace rankrun::bootstrap::store
