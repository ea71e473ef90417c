#include "launcher_channel.hpp"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <fmt/core.h>
#include <array>
#include <csignal>
#include <cstdlib>
#include <utility>

#include "os/environment.hpp"
#include "os/sockets.hpp"
#include "os/system_error.hpp"
#include "sleep.hpp"
#include "wire/codec.hpp"

namespace rankrun::comm {
namespace {

// The socket's buffer holds minutes of heartbeats, so a launcher that lets it fill up is treated as dead.
constexpr std::chrono::seconds kControlSendLimit{60};

std::optional<long long> number_in(const char* variable) {
    const char* const text = std::getenv(variable);
    return os::parse_integer(text == nullptr ? "" : text);
}

os::UniqueFd make_event() {
    os::UniqueFd fd(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC));
    if (!fd) throw os::SystemError("cannot make an eventfd");
    return fd;
}

void clear_event(const os::UniqueFd& fd) {
    eventfd_t count = 0;
    ::eventfd_read(fd.get(), &count);
}

// Blocks all signals while it exists. A thread started meanwhile inherits the mask, and so never receives the
// program's signals.
class AllSignalsBlocked {
public:
    AllSignalsBlocked() {
        sigset_t all;
        ::sigfillset(&all);
        ::pthread_sigmask(SIG_SETMASK, &all, &before_);
    }
    ~AllSignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

private:
    sigset_t before_{};
};

}  // namespace

std::unique_ptr<LauncherChannel> LauncherChannel::open(std::chrono::milliseconds limit) {
    const char* const path = std::getenv("RANKRUN_CONTROL");
    if (path == nullptr || *path == '\0') return nullptr;
    const auto number = number_in("RANKRUN_RANK");
    if (!number) throw Error("RANKRUN_CONTROL is set, but RANKRUN_RANK is not a rank; leave both to rankrun");
    return std::make_unique<LauncherChannel>(path, static_cast<int>(*number), limit);
}

LauncherChannel::LauncherChannel(const std::string& path, int launch_rank, std::chrono::milliseconds limit)
    : launch_rank_(launch_rank), news_(make_event()), poke_(make_event()) {
    try {
        socket_ = os::connect_unix(path);
    } catch (const os::SystemError& error) {
        throw LauncherLost(
            fmt::format("the launcher that set RANKRUN_CONTROL is not there: {}", error.what()));
    }
    send(control::Hello{.rank = launch_rank});
    read_welcome(limit);
    if (welcome_.heartbeat_ms > 0) next_heartbeat_ = Clock::now();
    const AllSignalsBlocked blocked;
    thread_ = std::thread(&LauncherChannel::serve, this);
}

LauncherChannel::~LauncherChannel() {
    stopping_ = true;
    ::eventfd_write(poke_.get(), 1);
    thread_.join();
}

void LauncherChannel::read_welcome(std::chrono::milliseconds limit) {
    Deadline deadline(limit, "connect");
    std::optional<std::string> frame;
    while (!(frame = frames_.next())) {
        if (deadline.passed(Clock::now())) {
            throw Timeout(fmt::format("the launcher did not answer within {} s", deadline.seconds()));
        }
        sleep_on(socket_.get(), POLLIN, deadline.left(Clock::now()));
        if (!receive()) throw LauncherLost("the launcher closed its control socket before it answered");
    }
    const auto message = wire::decode<control::ToRank>(*frame);
    const auto* const welcome = std::get_if<control::Welcome>(&message);
    if (welcome == nullptr) throw ProtocolError("the launcher's first message is not its welcome");
    welcome_ = *welcome;
}

// Reads the available bytes from the socket. Returns false at the end of the stream.
bool LauncherChannel::receive() {
    std::array<char, 16384> bytes;
    const ssize_t count = ::recv(socket_.get(), bytes.data(), bytes.size(), 0);
    if (count > 0) frames_.feed({bytes.data(), static_cast<std::size_t>(count)});
    return count > 0 || (count < 0 && (errno == EAGAIN || errno == EINTR));
}

void LauncherChannel::send(const control::ToLauncher& message) {
    const std::string frame = wire::frame(wire::encode(message));
    const std::lock_guard lock(send_mutex_);
    Deadline deadline(kControlSendLimit, "send");
    for (std::string_view rest = frame; !rest.empty();) {
        const ssize_t count = ::send(socket_.get(), rest.data(), rest.size(), MSG_NOSIGNAL);
        if (count >= 0) {
            rest.remove_prefix(static_cast<std::size_t>(count));
        } else if ((errno == EAGAIN || errno == EINTR) && !deadline.passed(Clock::now())) {
            sleep_on(socket_.get(), POLLOUT, deadline.left(Clock::now()));
        } else {
            ::shutdown(socket_.get(), SHUT_RDWR);
            return;
        }
    }
}

void LauncherChannel::serve() {
    ::pthread_setname_np(::pthread_self(), "rankrun-control");
    try {
        while (!stopping_) {
            while (const auto frame = frames_.next()) take_in(wire::decode<control::ToRank>(*frame));
            const Clock::time_point next = do_what_is_due();
            std::array<pollfd, 2> watched = {{{socket_.get(), POLLIN, 0}, {poke_.get(), POLLIN, 0}}};
            sleep_on(watched, next - Clock::now());
            if (watched[1].revents != 0) clear_event(poke_);
            if (watched[0].revents != 0 && !receive()) throw Error("it closed its control socket");
        }
    } catch (const std::exception& error) {
        const std::lock_guard lock(mutex_);
        loss_ = error.what();
        attention_ = true;
        ::eventfd_write(news_.get(), 1);
    }
}

void LauncherChannel::take_in(control::ToRank message) {
    {
        const std::lock_guard lock(mutex_);
        if (auto* const revoke = std::get_if<control::Revoke>(&message)) {
            revoke_ = std::move(*revoke);
            attention_ = true;
        } else if (auto* const epoch = std::get_if<control::Epoch>(&message)) {
            epoch_ = std::move(*epoch);
        } else if (const auto* const verdict = std::get_if<control::Verdict>(&message)) {
            verdict_ = *verdict;
        } else if (const auto* const finished = std::get_if<control::Finished>(&message)) {
            finished_.insert(finished->ranks.begin(), finished->ranks.end());
        }
    }
    ::eventfd_write(news_.get(), 1);
}

// Handles the reminder, the progress deadline and the heartbeat if they are due. Returns when the next of
// them is due.
Clock::time_point LauncherChannel::do_what_is_due() {
    const Clock::time_point now = Clock::now();
    std::unique_lock lock(mutex_);
    std::optional<control::ToLauncher> message;
    if (now >= reminder_) {
        reminder_ = kNever;
        reminded_ = true;
        attention_ = true;
        ::eventfd_write(news_.get(), 1);
    }
    if (now >= stall_ && waiting_.load(std::memory_order_relaxed) &&
        !std::exchange(promise_extended_, true)) {
        stall_ = now + promise_;
    }
    if (now >= stall_) {
        stall_ = kNever;
        message = control::Stalled{static_cast<std::uint64_t>(promise_.count())};
    } else if (now >= next_heartbeat_) {
        next_heartbeat_ = now + representable(std::chrono::milliseconds(welcome_.heartbeat_ms));
        message = control::Heartbeat{};
    }
    const Clock::time_point next = thread_wakes_ = std::min({reminder_, stall_, next_heartbeat_});
    lock.unlock();
    if (message) send(*message);
    return next;
}

void LauncherChannel::wake_thread_by(Clock::time_point time) {
    if (time >= thread_wakes_) return;
    thread_wakes_ = time;
    ::eventfd_write(poke_.get(), 1);
}

void LauncherChannel::clear_news() {
    clear_event(news_);
}

void LauncherChannel::await_news(Clock::duration longest) {
    sleep_on(news_.get(), POLLIN, longest);
    clear_news();
}

bool LauncherChannel::describes(int rank, int size) const {
    return rank == launch_rank_ && size == number_in("RANKRUN_NRANKS").value_or(size);
}

bool LauncherChannel::is_lost() const {
    const std::lock_guard lock(mutex_);
    return loss_.has_value();
}

void LauncherChannel::throw_if_lost() const {
    const std::lock_guard lock(mutex_);
    if (loss_) throw LauncherLost("the launcher is gone: " + *loss_);
}

std::optional<Revoked> LauncherChannel::revocation(std::uint32_t epoch) const {
    const std::lock_guard lock(mutex_);
    if (!revoke_ || revoke_->epoch < epoch) return std::nullopt;
    std::string ranks;
    for (const int rank : revoke_->failed) ranks += (ranks.empty() ? "" : ", ") + std::to_string(rank);
    const std::string cause =
        ranks.empty() ? "a member asked for a new one"
                      : fmt::format("launch rank{} {} failed", revoke_->failed.size() > 1 ? "s" : "", ranks);
    return Revoked(fmt::format("epoch {} is over: {}; call recover()", epoch, cause), epoch, revoke_->failed);
}

bool LauncherChannel::has_finished(int launch_rank) const {
    const std::lock_guard lock(mutex_);
    return finished_.contains(launch_rank);
}

std::optional<control::Epoch> LauncherChannel::take_epoch() {
    const std::lock_guard lock(mutex_);
    return std::exchange(epoch_, std::nullopt);
}

std::optional<bool> LauncherChannel::take_verdict(std::uint32_t epoch) {
    const std::lock_guard lock(mutex_);
    const auto verdict = std::exchange(verdict_, std::nullopt);
    if (!verdict || verdict->epoch != epoch) return std::nullopt;
    return verdict->yes;
}

void LauncherChannel::remind_after(Clock::duration delay) {
    const std::lock_guard lock(mutex_);
    reminded_ = false;
    reminder_ = Clock::now() + delay;
    wake_thread_by(reminder_);
}

bool LauncherChannel::take_reminder() {
    const std::lock_guard lock(mutex_);
    return std::exchange(reminded_, false);
}

std::chrono::milliseconds LauncherChannel::expect_progress(std::chrono::milliseconds within) {
    const std::lock_guard lock(mutex_);
    stall_ = within.count() > 0 ? Clock::now() + representable(within) : kNever;
    promise_extended_ = false;
    wake_thread_by(stall_);
    return std::exchange(promise_, representable(within));
}

}  // namespace rankrun::comm
