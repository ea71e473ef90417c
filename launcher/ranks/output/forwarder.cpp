#include "ranks/output/forwarder.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <algorithm>

#include "diagnosis/stderr_tail.hpp"
#include "io/console.hpp"

namespace rankrun::launcher {
namespace {

constexpr int kWidePipeSize = 256 * 1024;
constexpr long kCloseRange = 436;  // the same on every architecture; old headers lack its name

bool are_one_file(int first, int second) {
    struct stat one {};
    struct stat other {};
    return ::fstat(first, &one) == 0 && ::fstat(second, &other) == 0 && one.st_dev == other.st_dev &&
           one.st_ino == other.st_ino && ::fcntl(first, F_GETFL) == ::fcntl(second, F_GETFL);
}

}  // namespace

Forwarder::Forwarder(EventLoop& loop, const OutputOptions& options)
    : loop_(loop),
      buffering_(options.buffering),
      tagged_(options.tagged || options.timestamps || options.logs.tee.any()),
      timestamps_(options.timestamps),
      framed_(options.framed),
      folds_(options.folds),
      keeps_files_(!options.folder.empty() || options.logs.tee.any() || options.logs.redirects.any()),
      files_(loop, [this] { make_progress(); }),
      buffer_(new ReadBuffer),
      reader_check_(loop, [this] { check_reader(); }) {
    add_console(STDOUT_FILENO, STDERR_FILENO);
    for (Sink& sink : sinks_) {
        if (folds_) sink.fold();
    }
}

void Forwarder::add_console(int out, int err) {
    // Lines can be folded only if they go to the same place.
    if (folds_ && !consoles_.empty()) return consoles_.push_back(consoles_[0]);
    const auto resume = [this] { make_progress(); };
    Sink* const first = &sinks_.emplace_back(loop_, out, STDOUT_FILENO, tagged_, framed_, resume);
    if (!are_one_file(out, err)) sinks_.emplace_back(loop_, err, STDERR_FILENO, tagged_, framed_, resume);
    consoles_.push_back({first, &sinks_.back()});
}

std::array<os::UniqueFd, 2> Forwarder::open(ProcId id, const std::array<Route, 2>& routes, bool alone,
                                            std::size_t console) {
    std::array<os::UniqueFd, 2> ends;
    recent_.begin(id);
    // If rank 0 was the only rank, its output did not wait for the ends of lines. It must from now on, or a
    // spawned rank's lines would land in the middle of rank 0's.
    for (Stream* const stream : id.job > 0 && latest_.contains({}) ? latest_[{}] : std::array<Stream*, 2>()) {
        if (stream != nullptr) stream->share_sink();
    }
    for (const int number : {STDOUT_FILENO, STDERR_FILENO}) {
        const auto index = static_cast<std::size_t>(number - STDOUT_FILENO);
        Stream::Setup setup{.source = {id.rank, number, id.job, routes[index].tag},
                            .shown = routes[index].shown,
                            .alone = (alone && !folds_) || routes[index].terminal >= 0,
                            .buffering = number == STDOUT_FILENO ? buffering_ : Buffering::as_sink,
                            .terminal = routes[index].terminal,
                            .recent = &recent_,
                            .copy = files_.writer(routes[index].file),
                            .buffer = buffer_->bytes,
                            .unfinished = &unfinished_};
        if (setup.copy != nullptr && !routes[index].mark.empty())
            setup.copy->write((setup.copy->mid_line() ? "\n" : "") + as_message(routes[index].mark));
        setup.timestamps = timestamps_;
        if (Writer* const file = files_.writer(routes[index].filtered_file))
            setup.filter.emplace(routes[index].filters, routes[index].tag.value_or(""), *file);
        setup.on_pause = [this](Stream& stream) { paused_.push_back(&stream); };
        Sink& sink = sink_for(number, console);
        setup.on_flood = [this, &sink](int pipe) { widen(pipe, sink.fd()); };
        if (keeps_open_pipes_)
            setup.on_still_open = [this, &sink](os::UniqueFd pipe) {
                open_pipes_.emplace_back(std::move(pipe), sink.fd());
            };
        setup.on_end = [this] {
            if (--open_streams_ == 0 && done_) loop_.post([this] { make_progress(); });
        };
        Stream& stream = streams_.emplace_back(loop_, sink, std::move(setup));
        ++open_streams_;
        latest_[id][index] = &stream;
        ends[index] = stream.take_rank_end();
    }
    return ends;
}

void Forwarder::when_written(ProcId id, std::size_t console, Callback done) {
    for (Stream* const stream : latest_.contains(id) ? latest_[id] : std::array<Stream*, 2>()) {
        if (stream != nullptr) stream->catch_up(/*force=*/true);
    }
    for (Sink* const sink : consoles_[console]) {
        if (folds_) sink->release();
    }
    awaited_consoles_.emplace_back(console, std::move(done));
    make_progress();
}

// Enlarges two pipes, which saves context switches. Only a few pipes are enlarged, because all of a user's
// pipes share one memory allowance.
void Forwarder::widen(int from, int to) {
    constexpr int kMaxWidened = 16;
    if (++widened_ > kMaxWidened) return;
    for (const int pipe : {from, to}) {
        if (::fcntl(pipe, F_GETPIPE_SZ) < kWidePipeSize) ::fcntl(pipe, F_SETPIPE_SZ, kWidePipeSize);
    }
}

Writer& Forwarder::adopt(os::UniqueFd file, const std::string& failure) {
    return adopted_.emplace_back(loop_, std::move(file), failure, [this] { make_progress(); }).writer;
}

bool Forwarder::print(ProcId id, int stream, std::string text) {
    const auto streams = latest_.find(id);
    if (!text.ends_with('\n')) text += '\n';
    return streams != latest_.end() &&
           streams->second.at(static_cast<std::size_t>(stream - STDOUT_FILENO))->insert(text);
}

std::string Forwarder::stderr_tail(ProcId id, bool failed) {
    const auto& [out, err] = latest_.at(id);
    if (failed) out->catch_up(false);
    err->catch_up(failed);
    return condensed_tail(err->tail());
}

void Forwarder::forget(int job) {
    recent_.forget(job);
    std::erase_if(latest_, [job](const auto& entry) { return entry.first.job == job; });
    const auto spent = [this](const Stream& stream) {
        return stream.ended() && !latest_.contains(stream.rank());
    };
    std::erase_if(paused_, [&spent](const Stream* stream) { return spent(*stream); });
    streams_.remove_if(spent);
    std::set<int> heard;
    for (const Stream& stream : streams_) heard.insert(stream.rank().job);
    if (!keeps_files_) return;
    over_.insert(job);
    files_.close([&](int each) { return over_.contains(each) && !heard.contains(each); });
}

void Forwarder::expect_no_more() {
    for (Stream& stream : streams_) stream.expect_no_more();
    if (open_streams_ > 0) return;
    paused_.clear();
    latest_.clear();
    streams_.clear();
}

void Forwarder::hand_over() {
    const long descriptors = ::sysconf(_SC_OPEN_MAX);
    for (const auto& [pipe, console] : std::exchange(open_pipes_, {})) {
        if (::fork() != 0) continue;
        ::dup2(pipe.get(), STDIN_FILENO);
        ::dup2(console, STDOUT_FILENO);
        if (::syscall(kCloseRange, STDERR_FILENO, ~0U, 0) != 0) {
            for (int fd = STDERR_FILENO; fd < descriptors; ++fd) ::close(fd);
        }
        ::fcntl(STDIN_FILENO, F_SETFL, 0);
        const std::span<char> buffer = buffer_->bytes;
        for (ssize_t count = 0; (count = ::read(STDIN_FILENO, buffer.data(), buffer.size())) > 0;) {
            if (write_fully(STDOUT_FILENO, {buffer.data(), static_cast<std::size_t>(count)}) != 0) break;
        }
        ::_exit(0);
    }
}

void Forwarder::say(std::string_view text) {
    if (!text.empty()) sink_for(STDERR_FILENO).merger().announce(as_message(text));
}

void Forwarder::copy_window_size() const {
    for (const Stream& stream : streams_) stream.copy_window_size();
}

void Forwarder::finish(std::optional<Duration> patience, std::function<void(bool)> done) {
    done_ = std::move(done);
    if (patience) {
        patience_ = *patience;
        seen_progress_ = progress();
        reader_check_.start(patience_);
    }
    expect_no_more();
    make_progress();
}

void Forwarder::make_progress() {
    for (Stream* const stream : std::exchange(paused_, {})) stream->resume();
    awaited_consoles_.remove_if([this](const auto& awaited) {
        const auto is_written = [](Sink* sink) { return sink->writer().finished(); };
        if (!std::ranges::all_of(consoles_[awaited.first], is_written)) return false;
        loop_.post(awaited.second);
        return true;
    });
    if (!done_ || !all_written()) return;
    // Check again from the loop: a write error may be queued there, and its message must be written too.
    loop_.post([this] {
        if (done_ && all_written()) std::exchange(done_, {})(true);
    });
}

void Forwarder::flush_briefly() {
    const Time deadline = Clock::now() + std::chrono::milliseconds(200);
    for (Sink& sink : sinks_) sink.release();
    for (Writer* const writer : writers()) writer->wait_until(deadline);
}

std::vector<Writer*> Forwarder::writers() {
    std::vector<Writer*> all;
    for (Sink& sink : sinks_) all.push_back(&sink.writer());
    for (OutputFile& file : adopted_) all.push_back(&file.writer);
    files_.add_writers(all);
    return all;
}

std::uint64_t Forwarder::progress() {
    std::uint64_t sum = 0;
    for (const Writer* const writer : writers()) sum += writer->progress();
    return sum;
}

bool Forwarder::all_written() {
    if (open_streams_ > 0) return false;
    for (Sink& sink : sinks_) sink.release();
    const std::vector<Writer*> all = writers();
    return std::ranges::all_of(all, [](Writer* writer) { return writer->finished(); });
}

void Forwarder::check_reader() {
    if (const std::uint64_t now = progress(); std::exchange(seen_progress_, now) != now) {
        reader_check_.start(patience_);
    } else if (done_) {
        std::exchange(done_, {})(false);
    }
}

}  // namespace rankrun::launcher
