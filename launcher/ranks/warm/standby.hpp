// One rank's successor under --warm-restart: a Python that has the rank's own command line, and that waits
// before it reads the program. It follows the log of the rank's imports. rankrun_standby.py is the other
// side, and describes the messages.
#pragma once

#include <rankrun/placement/plan.hpp>

#include "io/event_loop.hpp"
#include "job/role.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {

/// A process that is about to start, or that a spare node may have to start.
struct PythonStart {
    Program program;
    os::Environment environment;
    placement::RankPlan plan;
    SpawnRequest request;
};

class Standby {
public:
    struct Handlers {
        std::function<void(const std::string&)> on_notice;
        std::function<void(int modules, pid_t pid)> on_ready;
    };

    /// `like` is the start of the running process. On a spare node it is only a guess, and `knows_rank` is
    /// false.
    Standby(EventLoop& loop, PythonStart like, bool knows_rank, const Scheduler& scheduler,
            Handlers handlers);
    ~Standby() { dismiss(""); }

    /// Makes the Python that gets `environment` write this object's log.
    void add_hook(os::Environment& environment) const;
    std::string log() const;
    /// For a spare node, which gets the log from another.
    void set_log(const std::string& log);

    /// Whether the log has grown, and has then stayed the same since the previous call.
    bool has_news();
    /// Has the interpreter import what is new in the log, and starts it if need be.
    void catch_up();
    pid_t pid() const { return pid_; }
    /// Kills the interpreter, and starts no other.
    void dismiss(const std::string& why);

    /// Returns why the interpreter cannot become this process, as a clause, or "".
    std::string why_unfit(const PythonStart& next) const;
    /// Turns the interpreter into this process, and returns its pid, or 0 if it has just died. `name` is for
    /// messages.
    pid_t hand_over(std::string name, const PythonStart& next);

private:
    void spawn();
    bool send(const std::vector<std::string>& fields, const std::vector<int>& descriptors);
    void read_message();
    void on_exit();
    std::vector<std::string> forbidden() const;

    EventLoop& loop_;
    const Scheduler& scheduler_;
    PythonStart like_;
    const bool knows_rank_;
    Handlers handlers_;
    os::UniqueFd log_, channel_;
    std::optional<Watch> readable_;
    off_t seen_size_ = 0, sent_size_ = 0;
    pid_t pid_ = 0;
    int unanswered_ = 0;         // the orders to import that have got no "ready" yet
    int limit_ = 1 << 30;        // the interpreter imports only the records before this one
    std::optional<int> record_;  // the record that it is importing
    std::string module_, stopped_for_, successor_;
    std::optional<std::string> dismissed_for_;
    std::string score_;  // the oom_score_adj of a rank
};

/// Whether the program is a Python interpreter, or a script whose "#!" line names one.
bool is_python(const Program& program);

}  // namespace rankrun::launcher
