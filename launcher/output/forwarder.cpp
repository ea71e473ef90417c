#include "output/forwarder.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <algorithm>

#include "os/files.hpp"
#include "output/messages.hpp"
#include "supervision/job_folders.hpp"
#include "supervision/limits.hpp"

namespace rankrun::launcher {
namespace {

constexpr int kWidePipeSize = 256 * 1024;

bool outputs_are_one_file() {
    struct stat out {};
    struct stat err {};
    return ::fstat(STDOUT_FILENO, &out) == 0 && ::fstat(STDERR_FILENO, &err) == 0 &&
           out.st_dev == err.st_dev && out.st_ino == err.st_ino &&
           ::fcntl(STDOUT_FILENO, F_GETFL) == ::fcntl(STDERR_FILENO, F_GETFL);
}

}  // namespace

Forwarder::Forwarder(EventLoop& loop, const Options& options)
    : loop_(loop),
      folder_(options.output_dir),
      buffer_(new ReadBuffer),
      reader_check_(loop, [this] { check_reader(); }) {
    const auto progress = [this] { make_progress(); };
    sinks_.emplace_back(loop, STDOUT_FILENO, options.tag_output, progress);
    if (!outputs_are_one_file()) sinks_.emplace_back(loop, STDERR_FILENO, options.tag_output, progress);
}

void Forwarder::remove_stale_copies(int ranks) const {
    if (folder_.empty() || ::access(folder_.c_str(), R_OK) != 0) return;
    for (const std::string& name : os::list_folder(folder_)) {
        if (!os::matches(name, {"rank-*.out", "rank-*.err"})) continue;
        const std::string number = name.substr(5, name.size() - 9), path = folder_ + '/' + name;
        const long long rank = os::parse_integer(number).value_or(0);
        struct stat file {};
        if (rank >= ranks && number == std::to_string(rank) && ::lstat(path.c_str(), &file) == 0 &&
            S_ISREG(file.st_mode))
            ::unlink(path.c_str());
    }
}

std::array<os::UniqueFd, 2> Forwarder::open(int rank, bool alone) {
    std::array<os::UniqueFd, 2> ends;
    for (const int number : {STDOUT_FILENO, STDERR_FILENO}) {
        Stream::Setup setup{.speaker = {rank, number}, .alone = alone, .buffer = buffer_->bytes};
        if (!folder_.empty()) {
            setup.copy_path =
                fmt::format("{}/rank-{}.{}", folder_, rank, number == STDOUT_FILENO ? "out" : "err");
            setup.copy = open_copy(setup.copy_path);
        }
        setup.on_pause = [this](Stream& stream) { paused_.push_back(&stream); };
        setup.on_flood = [this, number](int pipe) { widen(pipe, sink_for(number).fd()); };
        setup.on_end = [this] {
            if (--open_streams_ == 0 && done_) loop_.post([this] { make_progress(); });
        };
        Stream& stream = streams_.emplace_back(loop_, sink_for(number), std::move(setup));
        ++open_streams_;
        const auto index = static_cast<std::size_t>(number - STDOUT_FILENO);
        latest_[rank][index] = &stream;
        ends[index] = stream.take_rank_end();
    }
    return ends;
}

// Wider pipes mean fewer switches between processes. Only a few, as a user's pipes have a common allowance.
void Forwarder::widen(int from, int to) {
    constexpr int kMostWidened = 16;
    if (++widened_ > kMostWidened) return;
    for (const int pipe : {from, to}) {
        if (::fcntl(pipe, F_GETPIPE_SZ) < kWidePipeSize) ::fcntl(pipe, F_SETPIPE_SZ, kWidePipeSize);
    }
}

// A file from an earlier job is replaced; a restarted rank adds to its own.
os::UniqueFd Forwarder::open_copy(const std::string& path) {
    if (copies_.empty()) make_folders(folder_, 0777);
    const int fresh = copies_.insert(path).second ? O_TRUNC : 0;
    os::UniqueFd file(
        ::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | fresh, 0666));
    if (!file) throw resource_error("cannot write to " + path);
    return file;
}

bool Forwarder::print(int rank, int stream, std::string text) {
    const auto streams = latest_.find(rank);
    if (streams == latest_.end() || !sink_for(stream).admit(text.size())) return false;
    if (!text.ends_with('\n')) text += '\n';
    streams->second.at(static_cast<std::size_t>(stream - STDOUT_FILENO))->insert(text);
    return true;
}

std::string Forwarder::last_words(int rank) {
    const auto& [out, err] = latest_.at(rank);
    out->catch_up(false);
    err->catch_up(true);
    return err->tail();
}

void Forwarder::expect_no_more() {
    for (Stream& stream : streams_) stream.expect_no_more();
    if (open_streams_ > 0) return;
    paused_.clear();
    latest_.clear();
    streams_.clear();
}

void Forwarder::say(std::string_view text) {
    sink_for(STDERR_FILENO).merger().announce(own_words(text));
}

void Forwarder::copy_window_size() const {
    for (const Stream& stream : streams_) stream.copy_window_size();
}

void Forwarder::finish(std::optional<Duration> patience, std::function<void(bool)> done) {
    done_ = std::move(done);
    if (patience) {
        patience_ = *patience;
        seen_progress_ = sinks_.front().writer().progress() + sinks_.back().writer().progress();
        reader_check_.start(patience_);
    }
    expect_no_more();
    make_progress();
}

void Forwarder::make_progress() {
    for (Stream* const stream : std::exchange(paused_, {})) stream->resume();
    if (!done_ || !all_written()) return;
    // A write error may be waiting on the loop, and its message must then be written too.
    loop_.post([this] {
        if (done_ && all_written()) std::exchange(done_, {})(true);
    });
}

bool Forwarder::all_written() {
    return open_streams_ == 0 && std::all_of(sinks_.begin(), sinks_.end(), [](Sink& sink) {
               sink.merger().release();
               return sink.writer().finished();
           });
}

void Forwarder::check_reader() {
    const std::uint64_t progress = sinks_.front().writer().progress() + sinks_.back().writer().progress();
    if (std::exchange(seen_progress_, progress) != progress) {
        reader_check_.start(patience_);
    } else if (done_) {
        std::exchange(done_, {})(false);
    }
}

}  // namespace rankrun::launcher
