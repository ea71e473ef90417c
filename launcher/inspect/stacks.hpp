// Finds out where ranks are. It adds Python's frames to the native samples of their main threads, and follows
// a wait into the thread or child process that is awaited.
#pragma once

#include <map>

#include "inspect/helpers.hpp"
#include "inspect/py_spy.hpp"
#include "inspect/rank_processes.hpp"
#include "inspect/sampling.hpp"

namespace rankrun::launcher {

/// A rank that runs, as a look goes through it.
struct Subject {
    const RankProcesses* rank = nullptr;
    Process worker;
    RankLook look;
    SampledThread main;
};

class StackFinder {
public:
    /// Construct it before the main threads are sampled. It adds its groups and notes to `result`.
    StackFinder(std::vector<Subject>& subjects, const os::Environment& environment, QueryResult& result);
    /// Call this after the sampling. It completes the subjects' looks.
    void finish(bool shows_helpers);

private:
    struct Source {  // where the frames of a helper come from
        std::size_t subject = 0;
        Helper helper;
        pid_t pid = 0, tid = 0;  // `tid` is 0 if only Python's frames are known
        std::vector<Stack> python;
    };

    void dump(const std::vector<pid_t>& pids);
    std::vector<Stack> python_frames(pid_t pid, std::optional<std::uint64_t> thread = {}) const;
    void list_helpers(std::size_t subject, bool all, std::vector<Source>& sources) const;
    std::vector<std::vector<Helper>> inspect_helpers(std::vector<Source> sources);
    void describe(Subject& subject, Whereabouts where, const std::vector<Helper>& helpers);

    std::vector<Subject>& subjects_;
    const os::Environment& environment_;
    QueryResult& result_;
    std::string py_spy_;
    std::map<pid_t, std::vector<PythonDump>> dumps_;
    std::map<pid_t, std::int64_t> sleep_counts_;  // of the helpers, at the start of the look
};

}  // namespace rankrun::launcher
