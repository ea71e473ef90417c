#include "start/compare/trial_job.hpp"

#include <fmt/core.h>
#include <cmath>

#include "io/limits.hpp"
#include "job/exit_codes.hpp"
#include "job/wording.hpp"
#include "ranks/output/files.hpp"
#include "ranks/spawn.hpp"
#include "start/job_transfer.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kLongestJudgedLine = 16384, kLongestRecord = 1 << 20, kMaxNotices = 20;
constexpr std::string_view kMessagePrefix = "rankrun: ", kRecord = R"({"event":)";

std::string folder_of_try(const JobSpec& whole, const std::vector<Host>& hosts, int try_number) {
    if (whole.output.folder.empty()) return "";
    return whole.output.folder + '/' + hosts.front().name +
           (whole.compare.of_nodes() ? "" : '+' + hosts.back().name) +
           (try_number > 1 ? fmt::format(".try{}", try_number) : "");
}

// The retests of an earlier run would be taken for this one's.
void remove_old_retests(const JobSpec& whole, const std::vector<Host>& hosts) {
    for (int try_number = 2; !whole.output.folder.empty(); ++try_number) {
        const std::string folder = folder_of_try(whole, hosts, try_number);
        if (::access(folder.c_str(), F_OK) != 0) return;
        remove_stale_rank_files(folder, /*job_id=*/"0", /*ranks=*/0, /*spawned_too=*/true);
        ::rmdir(folder.c_str());
    }
}

JobSpec spec_for_trial(JobSpec spec, const std::vector<Host>& hosts, int try_number) {
    spec.output.folder = folder_of_try(spec, hosts, try_number);
    const bool is_one_node = std::exchange(spec.compare, {}).of_nodes();
    spec.layout.hosts = hosts;
    spec.layout.first_host_leads = true;
    spec.node_rules.most.reset();
    spec.failure.requeue_codes.clear();
    spec.start.excluded.clear();
    if (!spec.layout.counts_ranks() && hosts.front().slots == 0 && hosts.back().slots == 0) {
        // A node's only rank gets all of its GPUs, or a test such as a GPU burn would miss all but the first.
        spec.placement.all_gpus_per_rank |= is_one_node && !spec.placement.gpus_per_rank;
        if (!is_one_node || spec.placement.all_gpus_per_rank) spec.layout.ranks = 1;
    }
    spec.placement.needs_every_gpu = is_one_node;
    spec.program.stdin_rank.reset();
    spec.report = {.path = "/dev/stderr", .expands = spec.report.expands};
    spec.verbosity.verbose = spec.verbosity.trace = false;
    OutputOptions& output = spec.output;
    output.open_mpi_tags = output.timestamps = output.folds = false;
    output.tagged = is_one_node;
    if (is_one_node) output.shown = {};
    output.tag_template = is_one_node ? "[${rank}] " : "";
    return spec;
}

}  // namespace

TrialJob::TrialJob(EventLoop& loop, const JobSpec& whole, const std::vector<Host>& hosts, int try_number,
                   os::Environment environment, const Metric* metric)
    : apps_(whole.apps),
      metric_(metric),
      is_tagged_(whole.compare.of_nodes()),
      lower_is_better_(whole.compare.lower_is_better),
      grace_(whole.timeouts.grace),
      killer_(loop, [this] { ::kill(pid_, SIGKILL); }) {
    if (try_number == 1) remove_old_retests(whole, hosts);
    std::array<os::UniqueFd, 2> written;
    for (std::size_t i = 0; i < written.size(); ++i) {
        Stream& stream = streams_.at(i);
        std::tie(stream.pipe, written.at(i)) = make_watched_pipe();
        stream.readable
            .emplace(loop, stream.pipe.get(), Watch::For::reading, [this, &stream] { read_some(stream); })
            .start();
    }
    put_job(environment, spec_for_trial(whole, hosts, try_number));
    const os::UniqueFd nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    pid_ = Spawn({launcher_command(), environment}, environment,
                 {.standard = {nothing.get(), written[0].get(), written[1].get()},
                  .parent_death_signal = SIGTERM})
               .finish();
}

void TrialJob::stop(int signal) {
    ::kill(pid_, signal);
    if (is_stopping()) return;
    stopped_after_ = std::chrono::round<std::chrono::seconds>(age());
    killer_.start(grace_ + std::chrono::seconds(25));  // longer than that rankrun waits for srun or ssh
}

void TrialJob::suspend() {
    suspended_at_ = Clock::now();
    ::kill(pid_, SIGTSTP);
}

void TrialJob::resume() {
    began_ += Clock::now() - suspended_at_.value();
    ::kill(pid_, SIGCONT);
}

bool TrialJob::read_some(Stream& stream) {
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

void TrialJob::take_line(Stream& stream) {
    std::string line = std::exchange(stream.line, {});
    const bool on_stderr = &stream == &streams_[1];
    if (line.empty() || (on_stderr && line.starts_with(kRecord) && history_.read_line(line))) return;
    if (on_stderr && line.starts_with(kMessagePrefix)) {
        if (messages_.size() < kMaxNotices)
            messages_.push_back(printable(line.substr(kMessagePrefix.size())));
        return;
    }
    const std::size_t tag_end = is_tagged_ && line.starts_with('[') ? line.find("] ") : std::string::npos;
    if (const auto rank =
            tag_end != std::string::npos ? os::parse_integer(line.substr(1, tag_end - 1)) : std::nullopt) {
        stream.rank = static_cast<int>(*rank);
        line.erase(0, tag_end + 2);
    }
    if (line.empty()) return;
    // An overlong line was truncated, and the lost part may have held the last number, so the value is
    // unknown.
    if (line.size() > kLongestJudgedLine) {
        stream.values.erase(stream.rank);
        stream.has_long_line = true;
    } else if (const auto numbers = metric_ != nullptr ? metric_->in(line) : std::vector<double>();
               !numbers.empty()) {
        // A test of one node may print a figure for each GPU on one line.
        stream.values[stream.rank] = is_tagged_ ? worst_of(numbers) : numbers.back();
        // A program that prints more is taken to show its progress, in a number of lines that can vary.
        constexpr int kMostCounted = 4;
        if (!is_of_service(stream.rank) && ++stream.lines_of[stream.rank] <= kMostCounted) ++stream.results;
    }
    if (!line.starts_with("srun: ")) stream.last_line = std::move(line);
}

double TrialJob::worst_of(const std::vector<double>& numbers) const {
    const auto broken = std::ranges::find_if(numbers, [](double each) { return !std::isfinite(each); });
    if (broken != numbers.end()) return *broken;
    return lower_is_better_ ? std::ranges::max(numbers) : std::ranges::min(numbers);
}

// A node is as good as its worst rank, which may be the one on a bad GPU.
std::optional<double> TrialJob::worst_in(const Stream& stream) const {
    std::vector<double> numbers;
    for (const auto& [rank, value] : stream.values) {
        if (!is_of_service(rank)) numbers.push_back(value);
    }
    return numbers.empty() ? std::nullopt : std::optional(worst_of(numbers));
}

TrialOutcome TrialJob::outcome(int wait_status) {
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
        for (const History::Moment& moment : history_.moments) {
            if (moment.label.ends_with(" dropped")) why = moment.detail;
        }
        return {code,
                {},
                why + (streams_[1].last_line.empty()
                           ? ""
                           : ": " + quote(streams_[1]).erase(0, quote(streams_[1]).find_first_not_of(' ')))};
    }
    const Stream& judged =
        !streams_[0].values.empty() || streams_[0].has_long_line ? streams_[0] : streams_[1];
    TrialOutcome outcome{.value = worst_in(judged), .notices = messages_, .results = judged.results};
    if (outcome.value && !std::isfinite(*outcome.value))
        return {.detail = fmt::format("its last result is {}", *outcome.value), .notices = messages_};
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
