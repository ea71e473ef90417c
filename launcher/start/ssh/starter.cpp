//     gathering --every host is ready--> running --every session is over--> ending --the output is written-->
//     exit gathering or running --a host cannot take part, or node 0 is lost--> ending, with the other
//     sessions closed
//
// After the first host has failed, the others get a moment to fail too, so that one run names all.
#include "start/ssh/starter.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <filesystem>

#include "inspect/door.hpp"
#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/secrets.hpp"
#include "job/wording.hpp"
#include "os/text.hpp"
#include "ranks/program.hpp"
#include "ranks/signals.hpp"
#include "ranks/spawn.hpp"
#include "start/hosts.hpp"
#include "start/launcher.hpp"
#include "start/lent_input.hpp"
#include "start/slurm/srun_command.hpp"
#include "start/ssh/session.hpp"
#include "start/ssh/streams.hpp"

namespace rankrun::launcher {
namespace ssh {
namespace {

bool is_local(const Host& host) {
    return host.user.empty() && is_this_host(host.name);
}

std::vector<std::string> command_for(const JobSpec& spec, const Host& host,
                                     const std::vector<std::string>& there) {
    if (is_local(host)) return there;
    std::vector<std::string> words = spec.ssh.empty() ? usual_ssh() : spec.ssh;
    words.push_back(host.user.empty() ? host.name : host.user + '@' + host.name);
    words.push_back(quoted(there));
    return words;
}

Task task_for(const JobSpec& spec, const os::Environment& environment) {
    Task task{.spec = spec, .umask = ::umask(0)};
    ::umask(task.umask);
    // The name by which the user came here is likelier to exist elsewhere than what its links lead to.
    std::error_code unknown;
    task.folder = environment.text("PWD");
    if (!task.folder.starts_with('/') || !std::filesystem::equivalent(task.folder, ".", unknown))
        task.folder = std::filesystem::current_path();
    task.spec.line_buffered |= ::isatty(STDOUT_FILENO) == 1;
    for (const auto& [name, value] : environment.entries()) task.environment.push_back({name, value});
    return task;
}

std::string some_of(std::vector<std::string> names) {
    constexpr std::size_t kMost = 16;
    const std::string more = names.size() > kMost ? fmt::format(" and {} more", names.size() - kMost) : "";
    names.resize(std::min(names.size(), kMost));
    return os::join(names, ", ") + more;
}

class Starter {
public:
    Starter(const JobSpec& spec, const Context& context, const os::Environment& environment, Lifeline& front,
            int source, bool shared)
        : spec_(spec),
          hosts_(context.hosts),
          environment_(environment),
          front_(front),
          source_(source),
          task_(task_for(spec, environment)),
          beat_(spec.silence_limit() / kBeatsPerTimeout),
          members_(hosts_.size()) {
        if (shared) lent_.emplace(loop_, source);
    }

    [[noreturn]] void run() {
        files_ = raise_open_file_limit();
        loop_.post([this] { connect_more(); });
        front_gone_.start();
        beat_timer_.start(beat_);
        notice_.start(std::chrono::seconds(5));
        deadline_.start(spec_.startup_timeout);
        loop_.run([this](const std::exception& error) { on_error(error); });
        front_.finish(kExitError);
    }

private:
    enum class Phase { gathering, running, ending };
    struct Member {
        std::optional<Session> session;
        bool ready = false, over = false;
        std::string said;  // before it was
    };

    void connect_more() {
        constexpr std::size_t kMostAtOnce = 128;
        for (; phase_ == Phase::gathering && started_ < hosts_.size() && started_ < settled_ + kMostAtOnce;
             ++started_) {
            const auto index = static_cast<int>(started_);
            const std::vector<std::string> command =
                command_for(spec_, hosts_[started_], {own_program(), kRelayWord});
            if (spec_.verbose) output_.say("starting " + quoted(masked(command)));
            members_[started_].session.emplace(
                loop_, command, environment_, files_,
                Session::Handlers{
                    .on_open = [this, index] { on_open(index); },
                    .on_message =
                        [this, index](const Up& message) {
                            std::visit([&](const auto& each) { this->take(index, each); }, message);
                        },
                    .on_broken = [this, index](const std::string& why) { on_broken(index, why); }});
        }
    }

    void on_open(int index) {
        task_.launcher = index;
        task_.launchers = static_cast<int>(hosts_.size());
        task_.listed_as = host(index).name;
        task_.as_another_user = !host(index).user.empty() && host(index).user != environment_.text("USER");
        send(index, task_);
    }

    void take(int index, const Ready& ready) {
        member(index).ready = true;
        if (index == 0) go_ = {static_cast<const Invitation&>(ready)};
        if (hosts_.size() > ++settled_) return connect_more();
        if (!failures_.empty()) return give_up();
        phase_ = Phase::running;
        notice_.stop();
        deadline_.stop();
        // Which launcher gets another rank than 0 is not known here.
        std::vector<int> readers;
        for (int each = 0; each < std::ssize(hosts_); ++each) {
            if (suspended_) send(each, Raise{SIGTSTP});  // it came while they were gathering
            send(each, go_);
            spec_.stdin_rank && (each == 0 || spec_.stdin_rank != 0) ? readers.push_back(each)
                                                                     : send(each, Data{});
        }
        input_.emplace(loop_, lent_ ? lent_->fd() : source_, readers, sender());
        if (std::any_of(hosts_.begin(), hosts_.end(), is_local)) return;
        signpost_.emplace(loop_, "via" + std::to_string(::getpid()), 0, [](const Asked&) {});
        point_to_a_launcher();
    }

    void point_to_a_launcher() {
        const auto first =
            std::find_if(members_.begin(), members_.end(), [](const Member& each) { return !each.over; });
        if (!signpost_ || first == members_.end()) return;
        signpost_->greeting().via = command_for(spec_, host(static_cast<int>(first - members_.begin())),
                                                {own_program_beside("rankrun-info"), door::kRelayWord});
    }

    void take(int index, const JobStatus& status) {
        if (status.unlinked)
            return fail(index,
                        "it has no route back: " + status.verdict.substr(status.verdict.find(": ") + 2));
        if (index == 0 || !status_ || spec_.node_rules.failover) status_ = status;
    }

    void take(int index, const Data& data) {
        constexpr std::size_t kLongest = 65536;
        Member& from = member(index);
        if (from.ready) return outputs_.take(index, data);
        from.said = (from.said + data.bytes).substr(0, kLongest);
    }

    void take(int index, const Credit& credit) { input_ ? input_->take(index, credit) : void(); }
    void take(int /*index*/, const Beat& /*beat*/) {}

    void take(int index, const Ended& ended) {
        if (phase_ == Phase::gathering) {
            const std::vector<std::string> lines = last_lines(member(index).said);
            if (lines.empty()) return fail(index, fmt::format("its launcher ended with code {}", ended.code));
            return fail(index, lines.back().substr(lines.back().starts_with("rankrun: ") ? 9 : 0));
        }
        if (first_code_ == 0) first_code_ = ended.code;
        on_over(index);
    }

    // The hub hears of another launcher's loss by itself, and decides what follows.
    void on_broken(int index, const std::string& why) {
        if (phase_ == Phase::gathering) return fail(index, why);
        const std::string text = fmt::format("lost {}: {}", host(index).name, why);
        if (index == 0 && !spec_.node_rules.failover) return end(kExitError, text);
        output_.say(text);
        if (first_code_ == 0) first_code_ = kExitError;
        on_over(index);
    }

    void on_over(int index) {
        input_->forget(index);
        member(index).over = true;
        point_to_a_launcher();
        if (++over_ < hosts_.size()) return;
        if (!failures_.empty()) return give_up();
        const bool recovered = status_ && status_->lost_a_launcher;
        const int code = status_ && status_->code != 0 ? status_->code
                         : stop_signal_ != 0           ? exit_code_for_signal(stop_signal_)
                         : recovered                   ? 0
                                                       : first_code_;
        if (lent_ && !lent_->settle(status_ ? status_->input_bytes : -1) && code == 0 && !spec_.quiet)
            output_.say(
                "ssh took input that the ranks may not have read; in a loop that reads stdin, give --stdin "
                "none");
        end(code, status_ ? status_->verdict : "");
    }

    void fail(int index, const std::string& why) {
        if (failures_.empty()) deadline_.start(std::chrono::seconds(2));
        failures_[why].push_back(host(index).name);
        if (phase_ != Phase::gathering) return;
        if (!std::exchange(member(index).ready, true) && ++settled_ == hosts_.size()) give_up();
    }

    std::vector<std::string> awaited() const {
        std::vector<std::string> names;
        for (std::size_t i = 0; i < started_; ++i) {
            if (!members_[i].ready) names.push_back(hosts_[i].name);
        }
        return names;
    }

    void give_up() {
        std::vector<std::string> lines;
        for (const auto& [why, names] : failures_)
            lines.push_back(fmt::format("cannot start on {}: {}", some_of(names), why));
        if (!awaited().empty()) {
            lines.push_back(failures_.empty()
                                ? fmt::format("cannot start on {}: no answer within {} (--startup-timeout)",
                                              some_of(awaited()), duration_text(spec_.startup_timeout))
                                : fmt::format("{} had not answered by then", some_of(awaited())));
        }
        end(kExitError, os::join(lines, "\n"));
    }

    void on_signal(const Signal& signal) {
        if (signal.number == SIGCHLD) return reap();
        if (signal.number == SIGWINCH) return;
        if (signal.number == SIGTSTP || signal.number == SIGCONT) suspended_ = signal.number == SIGTSTP;
        if (is_stop_signal(signal.number)) {
            if (stop_signal_ == 0) stop_signal_ = signal.number;
            if (phase_ == Phase::ending) front_.finish(exit_code_for_signal(signal.number));
            if (phase_ == Phase::gathering)
                return end(exit_code_for_signal(signal.number),
                           fmt::format("got {} while waiting for {}", signal_name(signal.number),
                                       some_of(awaited())));
        }
        for (int index = 0; phase_ == Phase::running && index < std::ssize(hosts_); ++index)
            send(index, Raise{signal.number});
    }

    // Such as output that cannot be written.
    void on_error(const std::exception& error) {
        if (phase_ == Phase::ending && code_ != 0) return;
        end(exit_code_for(error) == kExitNotFound ? kExitError : exit_code_for(error), error.what());
    }

    void reap() {
        int status = 0;
        for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG)) > 0;) {
            for (std::size_t i = 0; i < started_; ++i)
                members_[i].session->on_exit(pid, exit_code_of(status));
        }
    }

    void beat() {
        beat_timer_.start(beat_);
        // Once the job is over without a host, or is to stop, that host is not worth a long wait.
        const bool is_over = stop_signal_ != 0 || (status_ && status_->lost_a_launcher);
        const auto briefly =
            static_cast<int>(std::clamp<long>(kSilenceWhileEnding / beat_, 1, kBeatsPerTimeout));
        for (std::size_t i = 0; i < started_; ++i)
            members_[i].session->beat(is_over ? briefly : beats_of_silence(spec_));
    }

    void end(int code, const std::string& verdict) {
        phase_ = Phase::ending;
        code_ = code;
        notice_.stop();
        deadline_.stop();
        for (std::size_t i = 0; i < started_; ++i) members_[i].session->close();
        outputs_.flush();
        output_.say(verdict);
        const bool limited = code != 0 || spec_.timeout.count() > 0;
        output_.finish(limited ? std::optional(std::max(spec_.grace, Duration(1000))) : std::nullopt,
                       [this](bool complete) {
                           if (!complete) output_.say(kDroppedOutput);
                           output_.flush_briefly();
                           front_.finish(code_ == 0 && !complete ? kExitError : code_);
                       });
    }

    Member& member(int index) { return members_.at(static_cast<std::size_t>(index)); }
    const Host& host(int index) const { return hosts_.at(static_cast<std::size_t>(index)); }
    void send(int index, const Down& message) { member(index).session->send(message); }
    SendDown sender() {
        return [this](int index, const Down& message) { send(index, message); };
    }

    const JobSpec& spec_;
    const std::vector<Host>& hosts_;
    const os::Environment& environment_;
    Lifeline& front_;
    int source_;
    Task task_;
    Clock::duration beat_;
    rlimit files_{};  // as the caller had it

    EventLoop loop_;
    Forwarder output_{loop_, {}};
    Outputs outputs_{loop_, output_, sender()};
    std::optional<LentInput> lent_;
    std::optional<Input> input_;
    std::optional<Door> signpost_;  // for rankrun-info, if no launcher runs here
    SignalInbox signals_{loop_, [this](const Signal& signal) { on_signal(signal); }};
    Watch front_gone_{loop_, front_.fd(), Watch::For::reading, [] { ::_exit(kExitError); }};
    Timer beat_timer_{loop_, [this] { beat(); }}, deadline_{loop_, [this] { give_up(); }};
    Timer notice_{loop_,
                  [this] { spec_.quiet ? void() : output_.say("still waiting for " + some_of(awaited())); }};

    Phase phase_ = Phase::gathering;
    std::vector<Member> members_;
    std::size_t started_ = 0, settled_ = 0, over_ = 0;
    Go go_;
    bool suspended_ = false;
    std::map<std::string, std::vector<std::string>> failures_;  // the hosts, by cause
    std::optional<JobStatus> status_;
    int first_code_ = 0, stop_signal_ = 0, code_ = 0;
};

}  // namespace
}  // namespace ssh

std::vector<std::string> usual_ssh() {
    return {"ssh", "-T", "-x", "-o", "BatchMode=yes", "-o", "ConnectTimeout=8"};
}

int run_over_ssh(const JobSpec& spec, const Context& context, const os::Environment& inherited) {
    say_notices(spec, context.warnings);
    return run_lending_input(spec, {.clean_up = [] {}, .term_first = std::chrono::seconds(10)},
                             [&](Lifeline& front, int source, bool shared) {
                                 ssh::Starter(spec, context, inherited, front, source, shared).run();
                             });
}

}  // namespace rankrun::launcher
