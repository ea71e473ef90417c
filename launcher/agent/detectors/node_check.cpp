// The detector for --node-check. Before each attempt, the hub orders every launcher to run the user's
// command, whose exit code says whether the node is healthy. The command is not started while the ranks are
// paused, and is killed if it runs for longer than --startup-timeout.
#include "agent/detectors/detectors.hpp"

#include <fcntl.h>

#include "io/limits.hpp"
#include "job/exit_codes.hpp"
#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

class NodeCheck : public Detector {
public:
    NodeCheck(AgentParts& parts, const std::vector<std::string>& command, Duration limit)
        : parts_(parts), command_(command), limit_(limit) {}

    void on_order(const Order& order) override {
        const auto* const check = std::get_if<CheckNode>(&order);
        if (check == nullptr) return;
        // A launcher that was started by hand may lack the option. It then passes the check.
        if (command_.empty()) return parts_.to_hub(Checked{});
        on_stop();
        run_ = std::make_shared<Run>();
        run_->environment = parts_.setup.users.front();
        run_->environment.set("RANKRUN_ATTEMPT", check->attempt);
        deadline_.start(limit_);
        const auto find = [run = run_, command = command_] {
            try {
                run->program.emplace(command, run->environment);
            } catch (const ExitError& error) {
                run->error = error.what();
            }
        };
        parts_.loop.in_background(find, [this, run = run_](bool succeeded) {
            if (succeeded && run == run_) start();
        });
    }

    void on_stop() override {
        run_.reset();
        deadline_.stop();
        next_try_.stop();
        readable_.reset();
        output_.reset();
        tail_.clear();
        parts_.ranks.watch_helper(0, {});
    }

private:
    // The state of one check. The command's file system may stall, so background threads look the command up
    // and wait for its exec. They share this state, and may outlive the check.
    struct Run {
        os::Environment environment;
        std::optional<Program> program;
        std::string error;  // why the program was not found
        std::optional<Spawn> spawn;
    };

    void start() {
        if (!run_->program) return finish("failed: " + run_->error);
        if (parts_.ranks.paused()) {
            deadline_.stop();
            return next_try_.start(std::chrono::milliseconds(50));
        }
        deadline_.start(limit_);
        os::UniqueFd written;
        std::tie(output_, written) = make_watched_pipe();
        const os::UniqueFd nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
        run_->spawn.emplace(*run_->program, run_->environment,
                            SpawnRequest{.standard = {nothing.get(), written.get(), written.get()},
                                         .ignored = kWarningSignals});
        const auto await_exec = [run = run_] {
            while (!run->spawn->arrives_by(Clock::now() + std::chrono::seconds(1))) {
            }
        };
        parts_.loop.in_background(await_exec, [](bool /*succeeded*/) {});
        readable_.emplace(parts_.loop, output_.get(), Watch::For::reading, [this] { read_some(); }).start();
        parts_.ranks.watch_helper(run_->spawn->pid(), [this](int code) { on_exit(code); });
    }

    void on_exit(int code) {
        try {
            run_->spawn->runs();
        } catch (const ExitError& error) {
            return finish(std::string("failed: ") + error.what());
        }
        finish(code == 0 ? "" : "exited with code " + std::to_string(code));
    }

    void read_some() {
        if (!read_into_tail(output_.get(), tail_)) readable_->stop();
    }

    void finish(const std::string& fault) {
        if (run_->spawn) {
            ::kill(-run_->spawn->pid(), SIGKILL);
            read_some();
        }
        const std::vector<std::string> lines = last_lines(tail_);
        on_stop();
        parts_.to_hub(Checked{
            fault.empty() ? "" : "its --node-check " + fault + (lines.empty() ? "" : ": " + lines.back())});
    }

    AgentParts& parts_;
    const std::vector<std::string>& command_;
    Duration limit_;
    std::shared_ptr<Run> run_;
    os::UniqueFd output_;
    std::optional<Watch> readable_;
    std::string tail_;
    Timer deadline_{parts_.loop, [this] {
                        finish("did not end within " + duration_text(limit_) + " (--startup-timeout)");
                    }};
    Timer next_try_{parts_.loop, [this] { start(); }};
};

}  // namespace

std::unique_ptr<Detector> detect_bad_node(AgentParts& parts, const NodeRules& rules,
                                          const Timeouts& timeouts) {
    return std::make_unique<NodeCheck>(parts, rules.check, timeouts.startup);
}

}  // namespace rankrun::launcher
