#include "start/pairs/pair_job.hpp"

#include <fmt/core.h>

#include "io/limits.hpp"
#include "job/exit_codes.hpp"
#include "job/wording.hpp"
#include "ranks/spawn.hpp"
#include "start/job_transfer.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kLongestJudgedLine = 16384, kLongestRecord = 1 << 20, kMaxNotices = 20;
constexpr std::string_view kMessagePrefix = "rankrun: ", kRecord = R"({"event":)";

JobSpec spec_for_pair(JobSpec spec, const std::array<Host, 2>& hosts) {
    spec.pairs = {};
    spec.layout.hosts.assign(hosts.begin(), hosts.end());
    spec.layout.first_host_leads = true;
    spec.node_rules.most.reset();
    spec.start.excluded.clear();
    if (!spec.layout.counts_ranks() && hosts[0].slots == 0 && hosts[1].slots == 0) spec.layout.ranks = 1;
    spec.program.stdin_rank.reset();
    spec.report.path = "/dev/stderr";
    spec.report.summary = spec.output.tagged = spec.output.open_mpi_tags = spec.verbosity.verbose =
        spec.verbosity.trace = false;
    if (!spec.output.folder.empty()) spec.output.folder += '/' + hosts[0].name + '+' + hosts[1].name;
    return spec;
}

}  // namespace

PairJob::PairJob(EventLoop& loop, const JobSpec& whole, const std::array<Host, 2>& hosts,
                 os::Environment environment, const Metric* metric)
    : metric_(metric), grace_(whole.timeouts.grace), killer_(loop, [this] { ::kill(pid_, SIGKILL); }) {
    std::array<os::UniqueFd, 2> written;
    for (std::size_t i = 0; i < written.size(); ++i) {
        Stream& stream = streams_.at(i);
        std::tie(stream.pipe, written.at(i)) = make_watched_pipe();
        stream.readable
            .emplace(loop, stream.pipe.get(), Watch::For::reading, [this, &stream] { read_some(stream); })
            .start();
    }
    put_job(environment, spec_for_pair(whole, hosts));
    const os::UniqueFd nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    pid_ = Spawn({launcher_command(), environment}, environment,
                 {.standard = {nothing.get(), written[0].get(), written[1].get()},
                  .parent_death_signal = SIGTERM})
               .finish();
}

void PairJob::stop(int signal) {
    ::kill(pid_, signal);
    if (is_stopping()) return;
    stopped_after_ = std::chrono::round<std::chrono::seconds>(age());
    killer_.start(grace_ + std::chrono::seconds(25));  // longer than that rankrun waits for srun or ssh
}

void PairJob::suspend() {
    suspended_at_ = Clock::now();
    ::kill(pid_, SIGTSTP);
}

void PairJob::resume() {
    began_ += Clock::now() - suspended_at_.value();
    ::kill(pid_, SIGCONT);
}

bool PairJob::read_some(Stream& stream) {
    std::array<char, 16384> buffer{};
    const ssize_t count = ::read(stream.pipe.get(), buffer.data(), buffer.size());
    if (count == 0) stream.readable->stop();
    for (const char letter :
         std::string_view(buffer.data(), static_cast<std::size_t>(std::max<ssize_t>(count, 0)))) {
        if (letter == '\n' || letter == '\r') {
            take_line(stream);
        } else if (stream.line.size() <
                   (stream.line.starts_with(kRecord) ? kLongestRecord : kLongestJudgedLine + 1)) {
            stream.line += letter;
        }
    }
    return count > 0;
}

void PairJob::take_line(Stream& stream) {
    std::string line = std::exchange(stream.line, {});
    const bool on_stderr = &stream == &streams_[1];
    if (line.empty() || (on_stderr && line.starts_with(kRecord) && history_.read_line(line))) return;
    if (on_stderr && line.starts_with(kMessagePrefix)) {
        if (messages_.size() < kMaxNotices)
            messages_.push_back(printable(line.substr(kMessagePrefix.size())));
        return;
    }
    // An overlong line was truncated, and the lost part may have held the last number, so the value is
    // unknown.
    if (line.size() > kLongestJudgedLine) {
        stream.value.reset();
        stream.has_long_line = true;
    } else if (const auto value = metric_ != nullptr ? metric_->in(line) : std::nullopt) {
        stream.value = value;
    }
    if (!line.starts_with("srun: ")) stream.last_line = std::move(line);
}

PairOutcome PairJob::outcome(int wait_status) {
    for (Stream& stream : streams_) {
        for (int reads = 0; reads < 256 && read_some(stream); ++reads) {
        }
        take_line(stream);
    }
    const auto quote = [](const Stream& stream) { return shortened(printable(stream.last_line), 200); };
    if (stopped_after_)
        return {kExitTimeout,
                {},
                fmt::format("it hung, and was stopped after {}", duration_text(*stopped_after_))};
    if (const int code = exit_code_of(wait_status); code != 0) {
        std::string why = !history_.detail.empty() ? history_.detail
                          : messages_.empty()      ? fmt::format("it exited with code {}", code)
                                                   : messages_.back();
        why = why.substr(0, why.find("; stopped"));
        return {code,
                {},
                why + (streams_[1].last_line.empty()
                           ? ""
                           : ": " + quote(streams_[1]).erase(0, quote(streams_[1]).find_first_not_of(' ')))};
    }
    PairOutcome outcome{
        .value = streams_[0].value || streams_[0].has_long_line ? streams_[0].value : streams_[1].value,
        .notices = messages_};
    if (metric_ == nullptr) {
        for (const History::Run& run : history_.runs) outcome.value = std::max(outcome.value, run.wall);
    }
    if (!outcome.value && (streams_[0].has_long_line || streams_[1].has_long_line))
        outcome.detail = "--metric matched no number after a line that was too long for it, at over 16 KiB";
    else if (!outcome.value)
        outcome.detail =
            fmt::format("--metric matched no number; the last line was '{}'", quote(streams_[0]));
    return outcome;
}

}  // namespace rankrun::launcher
