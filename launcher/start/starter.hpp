// A starter is a rankrun that starts launchers on other nodes and runs no rank itself. Each subclass handles
// one tool, such as srun or ssh: it starts the launchers, signals them, and learns how they ended. This base
// class forwards stdin, writes the output, and decides the exit code.
#pragma once

#include "job/role.hpp"
#include "ranks/output/forwarder.hpp"
#include "ranks/signals.hpp"
#include "start/last_status.hpp"
#include "start/stdin_forwarder.hpp"

namespace rankrun::launcher {

class Starter {
public:
    /// `tool` is the tool's name, for messages.
    Starter(const HubOptions& job, const OutputOptions& output, const char* tool)
        : job_(job), output_(loop_, {.folds = output.folds}), tool_(tool) {}
    Starter(const Starter&) = delete;
    Starter& operator=(const Starter&) = delete;
    virtual ~Starter() = default;

    /// Call this first, before any descriptor is opened or any process started.
    static void prepare(const HubOptions& job, const char* tool, const std::vector<std::string>& warnings);
    /// Forks, runs the starter that `make` creates in the child, and returns the code to exit with. Calls
    /// `clean_up` if the child is killed.
    static int run(const ProgramOptions& program, const std::function<std::unique_ptr<Starter>()>& make,
                   const Callback& clean_up, const LastStatus& last_status);

protected:
    /// `input` is the job's stdin.
    virtual void start_launchers(int input) = 0;
    /// Called for each signal that rankrun receives, except SIGCHLD and SIGWINCH.
    virtual void signal_launchers(const Signal& signal) = 0;
    virtual void on_child_exit(pid_t pid, int code) = 0;
    virtual void on_error(const std::exception& error) = 0;
    /// Called when the front has been killed, so that nobody waits for the job any more.
    virtual void abandon() = 0;

    /// Returns the job's exit code, once all launchers have ended. `status` is what node 0 reported, if that
    /// arrived, and `worst` is the exit code of the launchers themselves. Also restores the part of stdin
    /// that no rank has read.
    int conclude(const std::optional<JobStatus>& status, int worst);
    /// Writes the verdict and the remaining output, and exits. If `limited` is set, the wait for a stalled
    /// reader of the output has a time limit.
    void end(int code, const std::string& verdict, bool limited);
    [[noreturn]] void leave(bool wrote_all);
    bool is_ending() const { return code_.has_value(); }

    const HubOptions& job_;
    EventLoop loop_;
    Forwarder output_;
    int stop_signal_ = 0;  ///< the first stop signal received, or 0
    std::optional<int> code_;

private:
    void serve(Lifeline& front, int source, bool shared, const LastStatus& last_status);
    void on_signal(const Signal& signal);

    const char* tool_;
    Lifeline* front_ = nullptr;
    const LastStatus* last_status_ = nullptr;
    std::optional<StdinForwarder> input_;
    SignalInbox signals_{loop_, [this](const Signal& signal) { on_signal(signal); }};
};

}  // namespace rankrun::launcher
