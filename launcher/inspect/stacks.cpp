#include "inspect/stacks.hpp"

#include <fmt/core.h>
#include <thread>
#include <utility>

#include "inspect/folding.hpp"
#include "inspect/py_spy.hpp"
#include "inspect/rank_processes.hpp"
#include "inspect/unwinder.hpp"
#include "job/wording.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

class Sampler {
public:
    Sampler(const std::vector<RunningRank>& ranks, const os::Environment& environment)
        : environment_(environment) {
        for (const RunningRank& rank : ranks) {
            const ProcessTree tree = process_tree_of(rank.pid);
            if (tree.empty()) continue;
            const Process& worker = worker_of(tree);
            if (runs_python(worker.pid)) pythons_.push_back(subjects_.size());
            subjects_.push_back({rank, worker});
        }
    }

    QueryResult run(const std::string& host) {
        if (subjects_.empty()) return {};
        if (!pythons_.empty()) py_spy_ = find_py_spy(subjects_[pythons_[0]].worker.pid, environment_);
        if (!pythons_.empty() && py_spy_.empty())
            result_.notes.emplace_back("for Python's frames, install py-spy: pip install py-spy");
        sample_python();
        sample_native();
        sample_python();
        for (const Subject& subject : subjects_) {
            StackGroup& group = result_.groups.emplace_back(place_of(subject));
            group.ranks = {subject.rank.id};
            group.host = host;
        }
        return std::move(result_);
    }

private:
    struct Subject {
        RunningRank rank;
        Process worker;
        std::vector<Stack> native, python;
        std::string python_error;
    };

    void sample_python() {
        if (py_spy_.empty()) return;
        std::vector<pid_t> pids;
        for (const std::size_t index : pythons_) pids.push_back(subjects_[index].worker.pid);
        auto stacks = python_stacks(py_spy_, pids, environment_, Clock::now() + std::chrono::seconds(3));
        for (std::size_t i = 0; i < pids.size(); ++i) {
            Subject& subject = subjects_[pythons_[i]];
            // Report only a repeated failure. A single one means little, since the process changes while
            // py-spy reads it.
            if (!std::exchange(subject.python_error, stacks[i].error).empty() && !stacks[i].error.empty())
                result_.notes.push_back("py-spy cannot read every rank's Python frames: " + stacks[i].error);
            subject.python.push_back(std::move(stacks[i].frames));
        }
    }

    void sample_native() {
        std::vector<pid_t> pids;
        std::vector<Sampled> processes;
        for (const Subject& subject : subjects_) {
            pids.push_back(subject.worker.pid);
            processes.push_back({subject.worker.pid});
        }
        const Time slow = Clock::now() + std::chrono::milliseconds(1500);
        for (int round = 0; round < 2 || (round < 3 && Clock::now() < slow); ++round) {
            // The delays are uneven, so that the samples are not in step with a program's own round
            // intervals.
            if (round > 0) std::this_thread::sleep_for(std::chrono::milliseconds(46 + 37 * round));
            std::vector<Snapshot> snapshots = take_snapshots(pids);
            for (std::size_t i = 0; i < pids.size(); ++i) {
                if (round == 0) explain_refusal(pids[i], snapshots[i].error);
                processes[i].snapshots.push_back(std::move(snapshots[i]));
            }
        }
        Unwound unwound = unwind(processes);
        if (!unwound.error.empty()) result_.notes.push_back("there are no native frames: " + unwound.error);
        for (std::size_t i = 0; i < unwound.stacks.size(); ++i)
            subjects_.at(i).native = std::move(unwound.stacks[i]);
    }

    void explain_refusal(pid_t pid, int error) {
        if (error == 0 || state_name(describe_process(pid)) == "ended") return;
        const bool taken =
            os::read_text(fmt::format("/proc/{}/status", pid)).find("TracerPid:\t0\n") == std::string::npos;
        std::string why = why_no_tracing();
        if (why.empty()) why = "ptrace: " + std::generic_category().message(error);
        result_.notes.push_back(
            taken ? "a rank that a debugger or profiler traces shows only what /proc and the open fences tell"
                  : fmt::format("tracing is forbidden ({}), so this is what /proc and the open fences tell",
                                why));
    }

    static StackGroup place_of(const Subject& subject) {
        StackGroup group = fold(subject.native, subject.python);
        const Process now = describe_process(subject.worker.pid);
        if (group.frames.empty() && !subject.rank.fence.empty()) {
            group = {.frames = {"waiting in " + subject.rank.fence}, .waits = true};
        } else if (group.frames.empty()) {
            const std::string function = sleeps_in(now.pid);
            group = {.frames = {state_name(now) + (function.empty() ? "" : " in the kernel's " + function),
                                printable(subject.worker.name)},
                     .moving = now.state == 'R'};
        } else if (subject.worker.state == 'T') {
            group.frames.insert(group.frames.begin(), "stopped by a signal");
            group.waits = false;
        }
        return group;
    }

    const os::Environment& environment_;
    std::vector<Subject> subjects_;
    std::vector<std::size_t> pythons_;  // indexes of the subjects that run Python
    std::string py_spy_;
    QueryResult result_;
};

}  // namespace

QueryResult sample_stacks(const std::vector<RunningRank>& ranks, const std::string& host,
                          const os::Environment& environment) {
    return Sampler(ranks, environment).run(host);
}

std::string why_no_tracing() {
    const std::string scope = os::read_text("/proc/sys/kernel/yama/ptrace_scope").substr(0, 1);
    return scope == "3" || (scope == "2" && ::geteuid() != 0) ? "kernel.yama.ptrace_scope is " + scope : "";
}

}  // namespace rankrun::launcher
