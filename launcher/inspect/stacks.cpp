#include "inspect/stacks.hpp"

#include <algorithm>

#include "inspect/motion.hpp"
#include "inspect/proc_files.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

// A look covers at most this many threads and child processes on a host.
constexpr std::size_t kMaxHelpers = 2048;

// Returns the descendants of the rank's worker, newest first.
std::vector<Process> children_of(const Subject& subject) {
    std::set<pid_t> above{subject.worker.pid};
    std::vector<Process> children;
    for (const Process& process : subject.rank->tree) {
        if (!above.contains(process.parent)) continue;
        above.insert(process.pid);
        children.insert(children.begin(), process);
    }
    return children;
}

std::string own_place_in(const Whereabouts& where) {
    const auto first = where.frames.begin() + (where.waits && where.frames.size() > 1 ? 1 : 0);
    auto frame = std::find_if_not(first, where.frames.end(), is_library_code);
    // A program may live in a library or an installed package altogether.
    if (frame == where.frames.end())
        frame = std::find_if(first, frame, [](const Frame& each) { return !each.file.empty(); });
    return frame_text(frame == where.frames.end() ? *first : *frame, /*innermost=*/false);
}

// In Python, PyTorch's inner functions mean less to a user than the one that the script has called.
std::string call_in(const Stack& frames) {
    const auto own = std::ranges::find_if_not(frames, is_library_code);
    const bool is_inner =
        frames[0].function.starts_with("c10d::") || frames[0].function.starts_with("torch::");
    return is_inner && own != frames.end() && own != frames.begin() && own->module.empty()
               ? printable(own[-1].function)
               : frame_text(frames[0], /*innermost=*/true);
}

// The libraries' frames on both sides of the hand-over are many, and say nothing new.
std::vector<std::string> joined_frames(Stack of_helper, const std::string& helper, Stack of_main) {
    const auto outermost_own = std::find_if_not(of_helper.rbegin(), of_helper.rend(), is_library_code);
    if (outermost_own != of_helper.rend()) of_helper.erase(outermost_own.base(), of_helper.end());
    const auto own = std::ranges::find_if_not(of_main, is_library_code);
    if (own != of_main.end() && own != of_main.begin()) of_main.erase(of_main.begin(), own - 1);
    of_helper.push_back({.function = '[' + helper + ']'});
    of_helper.insert(of_helper.end(), of_main.begin(), of_main.end());
    return frame_texts(of_helper);
}

// For a rank without frames.
StackGroup group_from_proc(const Subject& subject) {
    if (!subject.rank->fence.empty()) return {.frames = {"waiting in " + subject.rank->fence}, .waits = true};
    const Process now = describe_process(subject.worker.pid);
    const std::string function = sleeps_in(now.pid);
    return {.frames = {state_name(now) + (function.empty() ? "" : " in the kernel's " + function),
                       printable(subject.worker.name)},
            .moving = subject.look.moved};
}

}  // namespace

StackFinder::StackFinder(std::vector<Subject>& subjects, const os::Environment& environment,
                         QueryResult& result)
    : subjects_(subjects), environment_(environment), result_(result) {
    std::vector<pid_t> pythons;
    for (const Subject& subject : subjects) {
        if (runs_python(subject.worker.pid)) pythons.push_back(subject.worker.pid);
        if (sleep_counts_.size() > kMaxHelpers) continue;
        for (const pid_t thread : threads_of(subject.worker.pid))
            sleep_counts_[thread] = sleep_count_of(thread);
        for (const Process& child : children_of(subject))
            sleep_counts_[child.pid] = sleep_count_of(child.pid);
    }
    dump(pythons);
}

void StackFinder::dump(const std::vector<pid_t>& pids) {
    if (pids.empty()) return;
    if (py_spy_.empty()) py_spy_ = find_py_spy(pids[0], environment_);
    if (py_spy_.empty()) {
        result_.notes.emplace_back("for Python's frames, install py-spy: pip install py-spy");
        return;
    }
    std::vector<PythonDump> dumps =
        dump_pythons(py_spy_, pids, environment_, Clock::now() + std::chrono::seconds(3));
    for (std::size_t i = 0; i < pids.size(); ++i) dumps_[pids[i]].push_back(std::move(dumps[i]));
}

std::vector<Stack> StackFinder::python_frames(pid_t pid, std::optional<std::uint64_t> thread) const {
    std::vector<Stack> stacks;
    if (!dumps_.contains(pid)) return stacks;
    for (const PythonDump& dump : dumps_.at(pid)) {
        const auto found =
            thread ? std::ranges::find(dump.threads, *thread, &PythonThread::id) : dump.threads.begin();
        if (found != dump.threads.end()) stacks.push_back(found->frames);
    }
    return stacks;
}

void StackFinder::finish(bool shows_helpers) {
    // Only more dumps can tell Python code that spins from code that works. A dump also fails now and then,
    // since the process changes while py-spy reads it.
    constexpr std::size_t kFewRanks = 8;
    constexpr int kDumpsOfASuspect = 6;
    std::vector<pid_t> again, suspects;
    for (const Subject& subject : subjects_) {
        const pid_t pid = subject.worker.pid;
        if (!dumps_.contains(pid)) continue;
        if (subject.look.moved || subject.look.samples == 0 || python_frames(pid).empty())
            again.push_back(pid);
        if (subject.look.moved && !subject.look.works && subject.main.is_busy()) suspects.push_back(pid);
    }
    for (int i = 2; i < kDumpsOfASuspect && suspects.size() <= kFewRanks; ++i)
        again.insert(again.end(), suspects.begin(), suspects.end());
    dump(again);
    for (const auto& [pid, dumps] : dumps_) {
        if (std::ranges::none_of(dumps, [](const PythonDump& each) { return each.error.empty(); }))
            result_.notes.push_back("py-spy cannot read every rank's Python frames: " + dumps[0].error);
    }

    std::vector<Whereabouts> places;
    std::vector<Source> sources;
    for (const Subject& subject : subjects_) {
        places.push_back(fold(subject.main.with_lines, python_frames(subject.worker.pid)));
        if (sources.size() < kMaxHelpers &&
            (shows_helpers || awaited_by(places.back(), subject.main.is_busy()) != Awaited::nothing))
            list_helpers(places.size() - 1, shows_helpers, sources);
    }
    const std::vector<std::vector<Helper>> helpers = inspect_helpers(std::move(sources));
    for (std::size_t i = 0; i < subjects_.size(); ++i) {
        describe(subjects_[i], places[i], helpers[i]);
        for (const Helper& helper : shows_helpers ? helpers[i] : std::vector<Helper>()) {
            if (helper.where.frames.empty()) continue;
            result_.groups.push_back({.ranks = {subjects_[i].look.id},
                                      .host = subjects_[i].look.host,
                                      .frames = frame_texts(helper.where.frames),
                                      .moving = helper.where.moving,
                                      .waits = helper.where.waits,
                                      .thread = (helper.is_process ? "child " : "thread ") + helper.name});
        }
    }
}

// A Python program waits for threads of its own, so its native ones are listed only if `all` is set.
void StackFinder::list_helpers(std::size_t subject, bool all, std::vector<Source>& sources) const {
    const pid_t pid = subjects_[subject].worker.pid;
    std::map<pid_t, pid_t, std::greater<>> threads;  // by the id that they have inside their container
    for (const pid_t thread : threads_of(pid)) {
        if (thread != pid) threads[inner_pid_of(thread)] = thread;
    }
    const bool has_python_frames = !python_frames(pid).empty();
    if (has_python_frames) {
        const auto& dumps = dumps_.at(pid);
        const auto dump =
            std::ranges::find_if(dumps, [](const PythonDump& each) { return !each.threads.empty(); });
        for (auto thread = dump->threads.begin() + 1; thread != dump->threads.end(); ++thread) {
            const auto native = threads.extract(thread->tid);
            sources.push_back(
                {subject,
                 {.name = shortened(printable(thread->name.empty() ? "without a name" : thread->name), 60),
                  .holds_gil = thread->holds_gil},
                 pid,
                 native ? native.mapped() : 0,
                 python_frames(pid, thread->id)});
        }
    }
    for (const auto& [inner, thread] : threads) {
        if (all || !has_python_frames)
            sources.push_back({subject, {.name = printable(describe_process(thread).name)}, pid, thread});
    }
    for (const Process& child : children_of(subjects_[subject]))
        sources.push_back(
            {subject,
             {.name = printable(child.name), .is_process = true, .is_stopped = child.state == 'T'},
             child.pid,
             child.pid});
}

std::vector<std::vector<Helper>> StackFinder::inspect_helpers(std::vector<Source> sources) {
    std::vector<SampledThread> threads;
    std::vector<pid_t> pythons;
    for (Source& source : sources) {
        if (source.tid == 0) continue;
        source.helper.has_woken = sleep_count_of(source.tid) != sleep_counts_[source.tid];
        threads.push_back({source.pid, source.tid});
        if (source.helper.is_process && runs_python(source.pid)) pythons.push_back(source.pid);
    }
    sample_threads(threads, Duration(100), /*wants_lines=*/true);
    dump(pythons);
    std::vector<std::vector<Helper>> helpers(subjects_.size());
    auto thread = threads.begin();
    for (Source& source : sources) {
        if (source.helper.is_process) source.python = python_frames(source.pid);
        source.helper.where =
            fold(source.tid == 0 ? std::vector<Stack>() : thread++->with_lines, source.python);
        source.helper.where.moving |= source.helper.has_woken;
        helpers[source.subject].push_back(std::move(source.helper));
    }
    return helpers;
}

void StackFinder::describe(Subject& subject, Whereabouts where, const std::vector<Helper>& helpers) {
    RankLook& look = subject.look;
    StackGroup group;
    look.works |= where.paths > kMostPathsOfASpin;
    const Awaited awaited = awaited_by(where, subject.main.is_busy());
    if (const Helper* const helper = find_awaited(awaited, helpers)) {
        look.helper = helper_text(awaited, *helper);
        group.frames = joined_frames(helper->where.frames, look.helper, where.frames);
        // A place without a name says less than the one where the main thread waits.
        const auto own = std::ranges::find_if_not(helper->where.frames, is_library_code);
        if (own == helper->where.frames.end() || own->function.empty()) look.place = own_place_in(where);
        where = helper->where;
        // The training loop itself may run in a thread.
        if (where.waits && !look.uses_cpu && !helper->has_woken) look.waiting = look.samples;
    } else if (!where.frames.empty()) {
        group.frames = frame_texts(where.frames);
        const auto own = std::ranges::find_if_not(where.frames, is_library_code);
        if (own != where.frames.end()) group.first_own = static_cast<int>(own - where.frames.begin());
    }
    if (where.frames.empty()) {
        group = group_from_proc(subject);
    } else {
        group.waits = where.waits;
        group.moving = where.moving || (look.helper.empty() && look.moved);
        if (look.place.empty()) look.place = own_place_in(where);
        if (where.waits) look.call = call_in(where.frames);
    }
    if (look.state == RankLook::State::stopped) {
        if (!where.frames.empty()) group.frames.insert(group.frames.begin(), "stopped by a signal");
        group.waits = group.moving = false;
    }
    group.ranks = {look.id};
    group.host = look.host;
    result_.groups.push_back(std::move(group));
}

}  // namespace rankrun::launcher
