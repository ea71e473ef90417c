#include "start/stdin_forwarder.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/stat.h>
#include <csignal>
#include <thread>

#include "io/console.hpp"
#include "io/limits.hpp"
#include "io/terminal.hpp"

namespace rankrun::launcher {
namespace {

constexpr int kHeldInput = 1 << 20;  // the largest pipe that Linux allows a user by default

bool has_event(int fd, short event) {
    pollfd state{fd, event, 0};
    return ::poll(&state, 1, 0) > 0 && (state.revents & event) != 0;
}

void relay_terminal(os::UniqueFd pipe) {
    sigset_t background;
    sigemptyset(&background);
    sigaddset(&background, SIGTTIN);
    // Block SIGTTIN, so that reading the terminal does not stop a job that runs in the background.
    ::pthread_sigmask(SIG_BLOCK, &background, nullptr);
    for (std::array<char, 4096> buffer{};;) {
        const ssize_t count = ::read(STDIN_FILENO, buffer.data(), buffer.size());
        if (count < 0 && ::tcgetpgrp(STDIN_FILENO) > 0) {
            std::this_thread::sleep_for(std::chrono::milliseconds(200));
        } else if (count <= 0 ||
                   write_fully(pipe.get(), {buffer.data(), static_cast<std::size_t>(count)}) != 0) {
            return;
        }
    }
}

}  // namespace

int run_forwarding_stdin(const ProgramOptions& options, FrontPlan plan,
                         const std::function<void(Lifeline&, int source, bool shared)>& child) {
    std::optional<RawKeys> keys;
    if (options.debug_rank) keys.emplace();
    os::UniqueFd reader, writer;
    if (!options.stdin_rank) {
        reader = os::UniqueFd(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    } else if (::tcgetpgrp(STDIN_FILENO) > 0) {
        std::tie(reader, writer) = make_pipe();
    }
    plan.child = [&](Lifeline& front) {
        writer.reset();
        child(front, reader ? reader.get() : STDIN_FILENO, !reader);
    };
    plan.meanwhile = [&, also = plan.meanwhile](const auto& send) {
        reader.reset();
        if (also) also(send);
        if (writer) std::thread(relay_terminal, std::move(writer)).detach();
    };
    return run_front(plan);
}

StdinForwarder::StdinForwarder(EventLoop& loop, int source)
    : loop_(loop), source_(source), look_again_(loop, [this] { pump(); }) {
    struct stat status {};
    ::fstat(source, &status);
    if (S_ISREG(status.st_mode)) file_start_ = ::lseek(source, 0, SEEK_CUR);
    if (!S_ISFIFO(status.st_mode)) return;

    std::tie(child_end_, to_child_) = make_pipe();
    std::tie(copy_out_, copy_in_) = make_pipe();
    nothing_ = os::UniqueFd(::open("/dev/null", O_WRONLY | O_CLOEXEC));
    // The copy's pipe is no larger than the source, so it is full whenever the source is full.
    if (::fcntl(source, F_GETPIPE_SZ) < kHeldInput) ::fcntl(source, F_SETPIPE_SZ, kHeldInput);
    ::fcntl(copy_in_.get(), F_SETPIPE_SZ, std::min(kHeldInput, ::fcntl(source, F_GETPIPE_SZ)));
    readable_.emplace(loop_, source, Watch::For::reading, [this] { pump(); });
    writable_.emplace(loop_, to_child_.get(), Watch::For::writing, [this] { pump(); });
    readable_->start();
}

void StdinForwarder::pump() {
    readable_->stop();
    writable_->stop();
    // Check for a hang-up before looking for data, since the writer may add data and then close the pipe.
    const bool closed = has_event(source_, POLLHUP);
    if (!streaming_ && bytes_in_pipe(copy_out_.get()) == 0 && !copy_more() && full_ && !closed) {
        discard(source_, std::exchange(copied_, 0));
        streaming_ = true;
    }
    const int from = streaming_ ? source_ : copy_out_.get();
    if (bytes_in_pipe(from) > 0) {
        ::splice(from, nullptr, to_child_.get(), nullptr, kHeldInput, SPLICE_F_NONBLOCK);
        writable_->start();
    } else if (closed && (streaming_ || bytes_in_pipe(source_) <= copied_)) {
        writable_.reset();
        to_child_.reset();
    } else if (closed) {  // the source holds more than fits in the copy
        discard(source_, std::exchange(copied_, 0));
        streaming_ = true;
        readable_->start();
    } else if (copied_ > 0) {
        // Poll, because the source stays readable and so no event reports new data.
        look_again_.start(std::chrono::milliseconds(20));
    } else {
        readable_->start();
    }
}

bool StdinForwarder::copy_more() {
    if (bytes_in_pipe(source_) <= copied_) return false;
    const ssize_t size = ::tee(source_, copy_in_.get(), kHeldInput, SPLICE_F_NONBLOCK);
    full_ = !has_event(copy_in_.get(), POLLOUT);
    discard(copy_out_.get(), copied_);
    return size > std::exchange(copied_, std::max<std::int64_t>(size, copied_));
}

void StdinForwarder::discard(int from, std::int64_t bytes) const {
    if (bytes > 0)
        ::splice(from, nullptr, nothing_.get(), nullptr, static_cast<std::size_t>(bytes), SPLICE_F_NONBLOCK);
}

bool StdinForwarder::settle(std::int64_t read) {
    if (file_start_ >= 0 && read < 0) return ::lseek(source_, 0, SEEK_CUR) == file_start_;
    if (file_start_ >= 0) return ::lseek(source_, file_start_ + read, SEEK_SET) >= 0;
    discard(source_, read < 0 ? copied_ : std::min(read, copied_));
    return streaming_ ? read > 0 : read >= 0 || copied_ == 0;
}

}  // namespace rankrun::launcher
