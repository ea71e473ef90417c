#include "ranks/input.hpp"

#include <sys/stat.h>
#include <thread>

#include "io/limits.hpp"

namespace rankrun::launcher {
namespace {

void discard_input(std::atomic<std::int64_t>& total) {
    std::array<char, 16384> ignored{};
    for (ssize_t count = 0; (count = ::read(STDIN_FILENO, ignored.data(), ignored.size())) > 0;)
        total += count;
    total = 0;
}

bool input_is_a_pipe() {
    struct stat status {};
    return ::fstat(STDIN_FILENO, &status) == 0 && S_ISFIFO(status.st_mode);
}

}  // namespace

RankInput::RankInput(EventLoop& loop, std::optional<int> reader, const FailureRules& failure,
                     const Role& role)
    : loop_(loop),
      reader_(reader),
      copied_(role.is_remote),
      counted_((role.has_starter || failure.action == OnFailure::restart) && input_is_a_pipe()),
      nothing_(::open("/dev/null", O_RDONLY | O_CLOEXEC)) {}

std::string RankInput::assign(const NodeAssignment& node, int attempt, bool input_is_elsewhere) {
    if (!reader_) return "";
    if (attempt == 0 && input_is_elsewhere && reader_ == 0 && node.ranks > 0) reader_ = node.first_rank;
    if (attempt > 0) return node.holds(*reader_) ? start_again() : "";
    if (!copied_) return "";
    if (!node.holds(*reader_)) {
        discarding_ = true;
        // The thread can keep its reference, because the agent exits without destroying this object.
        std::thread(discard_input, std::ref(discarded_)).detach();
    } else if (counted_) {
        std::tie(ranks_end_, own_end_) = make_pipe();
        readable_.emplace(loop_, STDIN_FILENO, Watch::For::reading, [this] { pass_on(); });
        writable_.emplace(loop_, own_end_.get(), Watch::For::writing, [this] {
            writable_->stop();
            readable_->start();
        });
        readable_->start();
    }
    return "";
}

std::string RankInput::start_again() const {
    if (::isatty(STDIN_FILENO) == 1 || bytes_read() == 0 ||
        (start_ >= 0 && ::lseek(STDIN_FILENO, start_, SEEK_SET) >= 0))
        return "";
    return "stdin cannot be wound back, so a restarted job does not get what was already read; have the "
           "program open a file";
}

void RankInput::pass_on() {
    constexpr std::size_t kPiece = std::size_t{1} << 20;
    const ssize_t count = ::splice(STDIN_FILENO, nullptr, own_end_.get(), nullptr, kPiece, SPLICE_F_NONBLOCK);
    if (count > 0) {
        passed_ += count;
        return;
    }
    const bool full = count < 0 && errno == EAGAIN;
    readable_->stop();
    if (full) return writable_->start();
    own_end_.reset();
}

void RankInput::let_discarding_end() const {
    constexpr int kMaxPauses = 10;
    std::int64_t seen = 0;
    for (int pause = 0; pause < kMaxPauses && discarded_ > seen; ++pause) {
        seen = discarded_;
        std::this_thread::sleep_for(std::chrono::milliseconds(100));
    }
}

int RankInput::fd(int rank) const {
    if (rank != reader_ || discarding_) return nothing_.get();
    return ranks_end_ ? ranks_end_.get() : STDIN_FILENO;
}

std::int64_t RankInput::bytes_read() const {
    return ranks_end_ ? passed_ - bytes_in_pipe(ranks_end_.get()) : -1;
}

}  // namespace rankrun::launcher
