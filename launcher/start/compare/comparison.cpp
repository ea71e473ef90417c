// --each-pair and --each-node: runs the command on pairs of nodes or on single nodes, in the rounds that a
// Judge asks for, and prints the outcome.
#include <fmt/core.h>
#include <sys/wait.h>

#include "agent/report.hpp"
#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/secrets.hpp"
#include "job/wording.hpp"
#include "os/random.hpp"
#include "ranks/json_values.hpp"
#include "ranks/signals.hpp"
#include "start/compare/node_judge.hpp"
#include "start/compare/pair_judge.hpp"
#include "start/compare/trial_job.hpp"
#include "start/method.hpp"
#include "start/slurm/requeue.hpp"

namespace rankrun::launcher {
namespace {

constexpr double kRunTimeSlack = 0.1;  // in seconds; smaller differences are start-up noise

std::vector<Host> nodes_to_compare(const StartMethod& method, const char* option) {
    std::vector<Host> nodes = method.nodes();
    if (method.role.is_remote)
        throw Error(
            fmt::format("{} starts its own steps, so run it in salloc or sbatch, without srun", option));
    if (nodes.size() < 2 || nodes.size() > kMaxComparedNodes)
        throw Error(fmt::format("{} needs from 2 to {} nodes, of an allocation or of -H, and has {}", option,
                                kMaxComparedNodes, std::max<std::size_t>(nodes.size(), 1)));
    return nodes;
}

std::unique_ptr<Judge> make_judge(const CompareRules& rules, int nodes) {
    const bool by_time = rules.metric.empty(), lower_is_better = rules.lower_is_better || by_time;
    const double slack = by_time ? kRunTimeSlack : 0;
    if (rules.of_nodes()) return std::make_unique<NodeJudge>(nodes, lower_is_better, slack);
    return std::make_unique<PairJudge>(nodes, lower_is_better, slack);
}

class Comparison {
public:
    Comparison(const JobSpec& spec, std::vector<Host> nodes, const os::Environment& inherited)
        : spec_(spec),
          nodes_(std::move(nodes)),
          inherited_(inherited),
          judge_(make_judge(spec.compare, static_cast<int>(nodes_.size()))) {
        if (!spec.compare.metric.empty()) metric_.emplace(spec.compare.metric);
        for (const Host& node : nodes_) names_.push_back(node.name);
    }

    int run() {
        const std::vector<Round> rounds = judge_->first_rounds();
        if (spec_.start.dry_run) return show(rounds);
        begin_report();
        for (std::size_t i = 0; i < rounds.size() && goes_on(); ++i)
            play(rounds[i], fmt::format("round {} of {}", i + 1, rounds.size()), false);
        for (std::vector<Round> more; goes_on() && !(more = judge_->retests()).empty();) {
            for (std::size_t i = 0; i < more.size() && goes_on(); ++i) play(more[i], "retest", true);
        }
        return conclude();
    }

private:
    bool lower_is_better() const { return spec_.compare.lower_is_better || spec_.compare.metric.empty(); }
    std::string name_of(NodePair pair) const { return launcher::name_of(pair, names_); }
    bool of_nodes() const { return spec_.compare.of_nodes(); }
    const char* unit() const { return of_nodes() ? "node" : "pair"; }
    Record::Texts hosts_of(NodePair pair) const {
        return of_nodes() ? Record::Texts{names_[pair.first]}
                          : Record::Texts{names_[pair.first], names_[pair.second]};
    }

    // Whether to run more rounds. If no pair has worked after several rounds, the command itself is at fault,
    // and more would be wasted.
    bool goes_on() const { return stop_signal_ == 0 && (!durations_.empty() || rounds_ < 3 || runs_ < 8); }

    int show(const std::vector<Round>& rounds) const {
        info::Json all = info::Json::array();
        std::string text;
        for (const Round& round : rounds) {
            info::Json& pairs = all.emplace_back();
            text += fmt::format("round {}:", all.size());
            for (const NodePair& pair : round) {
                pairs.push_back(hosts_of(pair));
                text += (pairs.size() > 1 ? ", " : " ") + name_of(pair);
            }
            text += '\n';
        }
        print(spec_.start.json
                  ? info::json_line({{"version", 1}, {"ranks", info::Json::array()}, {"rounds", all}})
                  : text);
        return 0;
    }

    void begin_report() {
        const std::string id = os::random_hex(12);
        Record record{of_nodes() ? "nodes_started" : "pairs_started",
                      {{"job_id", id},
                       {"hosts", names_},
                       {"command", masked(spec_.apps.front().command)},
                       {"metric", spec_.compare.metric},
                       {"lower_is_better", lower_is_better()}}};
        if (!spec_.report.path.empty()) {
            report_path_ =
                report_path(spec_.report, id, (of_nodes() ? 1 : 2) * spec_.layout.ranks.value_or(1));
            const Scheduler scheduler = describe_slurm(inherited_, /*describes_ranks=*/false);
            report_ = ReportFile::open(report_path_, id, /*continues=*/scheduler.requeues > 0);
            for (auto& value : job_details(spec_.start, scheduler, ""))
                record.values.push_back(std::move(value));
        }
        if (!spec_.report.notify.empty())
            notifier_.emplace(loop_, Notifier::Settings{spec_.report.notify, inherited_, id},
                              [](const std::string& text) { say(text); });
        write(record);
    }

    void write(const Record& record) {
        const std::string line = report_line(record, history_.start == 0);
        history_.read_line(line);
        if (notifier_) notifier_->notify(record, line);
        if (!report_) return;
        if (const int code = write_fully(report_->file ? report_->file.get() : report_->standard, line);
            code != 0)
            throw os::SystemError(ReportFile::failure(report_path_), code);
    }

    void start(NodePair pair) {
        std::vector<Host> hosts{nodes_[pair.first]};
        if (!of_nodes()) hosts.push_back(nodes_[pair.second]);
        jobs_.try_emplace(pair, loop_, spec_, hosts, ++tries_[pair], inherited_,
                          metric_ ? &*metric_ : nullptr);
    }

    void play(const Round& round, const std::string& title, bool retest) {
        const Time began = Clock::now();
        retest_ = retest;
        for (const NodePair& pair : round) start(pair);
        watchdog_.start(std::chrono::seconds(1));
        std::exception_ptr failure;
        loop_.run([&](const std::exception&) {
            failure = std::current_exception();
            loop_.stop();
        });
        if (failure) std::rethrow_exception(failure);
        ++rounds_;
        const std::string what = round.size() == 1 ? name_of(round[0]) : counted(std::ssize(round), unit());
        if (stop_signal_ == 0)
            say_notices(spec_.verbosity,
                        {fmt::format("{}: {} in {}", title, what,
                                     duration_text(std::chrono::round<Duration>(Clock::now() - began)))});
    }

    // Returns how long a pair may run before it counts as hung. Each pair's own rankrun enforces --timeout,
    // so with that option this limit only catches one that is stuck before its ranks start.
    Clock::duration patience() {
        if (spec_.timeouts.job.count() > 0)
            return spec_.timeouts.job + spec_.timeouts.grace + std::chrono::seconds(30);
        // A test of a whole node, such as HPL, can take hours.
        if (durations_.empty()) return of_nodes() ? std::chrono::hours(24) : std::chrono::minutes(10);
        const auto middle = durations_.begin() + std::ssize(durations_) / 2;
        std::nth_element(durations_.begin(), middle, durations_.end());
        return std::max<Clock::duration>(*middle * 10, std::chrono::seconds(20));
    }

    void stop_hung_jobs() {
        const Clock::duration limit = patience();
        for (auto& [pair, job] : jobs_) {
            if (job.age() > limit && !job.is_stopping()) job.stop(SIGTERM);
        }
        watchdog_.start(std::chrono::seconds(1));
    }

    // Each pair's rankrun has its own process group, which the terminal's Ctrl-Z does not reach.
    void suspend() {
        for (auto& [pair, job] : jobs_) job.suspend();
        ::raise(SIGSTOP);
        for (auto& [pair, job] : jobs_) job.resume();
    }

    void on_signal(const Signal& signal) {
        if (signal.number == SIGTSTP) return suspend();
        if (is_stop_signal(signal.number)) {
            stop_signal_ = signal.number;
            for (auto& [pair, job] : jobs_) job.stop(signal.number);
        }
        std::vector<NodePair> interrupted;
        for (auto entry = jobs_.begin(); entry != jobs_.end();) {
            int status = 0;
            if (::waitpid(entry->second.pid(), &status, WNOHANG) <= 0) {
                ++entry;
                continue;
            }
            if (stop_signal_ == 0 && entry->second.was_suspended()) {
                interrupted.push_back(entry->first);
            } else if (stop_signal_ == 0) {
                take(entry->first, entry->second, status);
            }
            entry = jobs_.erase(entry);
        }
        for (const NodePair& pair : interrupted) {
            say_notices(spec_.verbosity, {name_of(pair) + " was suspended, and runs again"});
            start(pair);
        }
        if (jobs_.empty()) loop_.stop();
    }

    void take(NodePair pair, TrialJob& job, int wait_status) {
        const TrialOutcome outcome = job.outcome(wait_status);
        ++runs_;
        judge_->note(pair, outcome.value, outcome.results);
        write({unit(),
               {{of_nodes() ? "host" : "hosts", of_nodes() ? Record::Value(name_of(pair)) : hosts_of(pair)},
                {"code", outcome.code},
                {"value", Record::or_null(outcome.value)},
                {"retest", retest_},
                {"detail", outcome.detail}}});
        for (const std::string& notice : outcome.notices) {
            if (notices_.insert(notice).second) say(notice);
        }
        if (outcome.value) return durations_.push_back(job.age());
        say(name_of(pair) + ": " + outcome.detail);
        failure_code_ = outcome.code != 0 ? outcome.code : kExitError;
    }

    int conclude() {
        Findings verdict{stop_signal_ != 0 ? exit_code_for_signal(stop_signal_) : failure_code_};
        if (stop_signal_ == 0 && judge_->typical()) {
            verdict = judge_->findings(names_);
        } else {
            const std::string why =
                stop_signal_ != 0 ? "got " + signal_name(stop_signal_) : fmt::format("no {} worked", unit());
            verdict.record = {of_nodes() ? "nodes_ended" : "pairs_ended",
                              {{"suspects", Record::Texts()},
                               {"code", verdict.code},
                               {"detail", why + ", so no node is judged"}}};
        }
        write(verdict.record);
        if (!durations_.empty()) print(comparison_table(history_));
        say(history_.detail);
        if (notifier_) notifier_->finish();
        if (spec_.failure.requeues(verdict.code))
            requeue_job(verdict.code, history_.suspects, inherited_, /*needs_other_nodes=*/verdict.code == 1);
        return verdict.code;
    }

    const JobSpec& spec_;
    const std::vector<Host> nodes_;
    std::vector<std::string> names_;
    const os::Environment& inherited_;
    std::optional<Metric> metric_;
    std::unique_ptr<Judge> judge_;
    History history_;
    std::string report_path_;
    std::optional<ReportFile> report_;

    EventLoop loop_;
    std::optional<Notifier> notifier_;
    SignalInbox signals_{loop_, [this](const Signal& signal) { on_signal(signal); }};
    Timer watchdog_{loop_, [this] { stop_hung_jobs(); }};
    std::map<NodePair, TrialJob> jobs_;       // the running jobs of the current round
    std::vector<Clock::duration> durations_;  // of the runs that succeeded
    std::map<NodePair, int> tries_;
    std::set<std::string> notices_;
    bool retest_ = false;
    int rounds_ = 0, runs_ = 0, failure_code_ = kExitError, stop_signal_ = 0;
};

}  // namespace

int run_comparison(const JobSpec& spec, const Surroundings& here) {
    JobSpec on_all = spec;
    on_all.layout.total.reset();  // --total counts one run's ranks, and must not limit the nodes
    std::vector<Host> nodes = nodes_to_compare(*find_start_method(on_all, here), spec.compare.option());
    if (spec.verbosity.verbose) mention_defaults(spec.start);
    if (spec.report.summary)
        say_notices(spec.verbosity,
                    {fmt::format("--summary has no effect with {}, which shows its {}", spec.compare.option(),
                                 spec.compare.of_nodes() ? "results" : "matrix")});
    raise_open_file_limit();
    hide_inherited_descriptors();
    take_over_signals();
    return Comparison(spec, std::move(nodes), here.environment).run();
}

}  // namespace rankrun::launcher
