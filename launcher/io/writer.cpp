#include "io/writer.hpp"

#include "io/console.hpp"

namespace rankrun::launcher {

Writer::Writer(EventLoop& loop, int fd, Callback on_progress, std::function<void(int)> on_error)
    : loop_(loop), fd_(fd), on_progress_(std::move(on_progress)), on_error_(std::move(on_error)) {}

Writer::~Writer() {
    {
        const std::lock_guard lock(mutex_);
        closing_ = true;
    }
    queued_.notify_one();
    if (thread_.joinable()) thread_.join();
}

void Writer::write(std::string_view bytes) {
    std::unique_lock lock(mutex_);
    if (bytes.empty() || broken_) return;
    queue_ += bytes;
    mid_line_ = bytes.back() != '\n';
    const bool running = std::exchange(running_, true);
    closing_ = false;
    lock.unlock();
    if (running) return queued_.notify_one();
    if (thread_.joinable()) thread_.join();
    try {
        thread_ = std::thread([this] { run(); });
    } catch (const std::system_error&) {
        // No thread can be started at the process limit. Blocking here is better than losing the message that
        // reports the limit.
        closing_ = true;
        run();
    }
}

void Writer::wait_until(Time deadline) {
    std::unique_lock lock(mutex_);
    written_.wait_until(lock, deadline, [this] { return !writing_ && queue_.empty(); });
}

std::size_t Writer::backlog() {
    const std::lock_guard lock(mutex_);
    return queue_.size();
}

bool Writer::full() {
    constexpr std::size_t kQueueLimit = std::size_t{256} * 1024;
    const std::lock_guard lock(mutex_);
    const bool is_full = queue_.size() >= kQueueLimit;
    awaited_ |= is_full;
    return is_full;
}

bool Writer::finished() {
    const std::lock_guard lock(mutex_);
    const bool busy = writing_ || !queue_.empty();
    awaited_ |= busy;
    return !busy;
}

void Writer::run() {
    constexpr std::size_t kPiece = std::size_t{64} * 1024;
    constexpr auto kLinger = std::chrono::milliseconds(200);
    std::string batch;
    std::unique_lock lock(mutex_);
    for (;;) {
        batch.clear();
        batch.swap(queue_);
        writing_ = !batch.empty();
        if (std::exchange(awaited_, false)) loop_.post(on_progress_);
        if (batch.empty()) {
            written_.notify_all();
            queued_.wait_for(lock, kLinger, [this] { return closing_ || !queue_.empty(); });
            running_ = !queue_.empty();
            if (running_) continue;
            std::string().swap(queue_);
            return;
        }
        lock.unlock();
        int code = 0;
        for (std::size_t at = 0; at < batch.size() && code == 0; at += kPiece, ++progress_) {
            code = write_fully(fd_, std::string_view(batch).substr(at, kPiece));
        }
        lock.lock();
        if (code != 0) {
            broken_ = true;
            queue_.clear();
            loop_.post([report = on_error_, code] { report(code); });
        }
    }
}

}  // namespace rankrun::launcher
