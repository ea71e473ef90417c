// The start method for a list of hosts. The starter runs one launcher on each host through ssh, and carries
// their streams and signals as srun would. It runs no rank itself: if this host is listed, its relay is
// started directly, without ssh. The starter's phases are:
//
//     gathering -> running    every host is ready
//     gathering -> ending     a host cannot take part; the other sessions are closed
//     running   -> ending     every session is over
//     running   -> ending     a host cannot reach node 0, or node 0 is lost; the other sessions are closed
//     ending    -> exit       the output has been written
//
// After the first host fails, the starter waits briefly for the others, so that one run reports every bad
// host. Under --failover, the job survives the loss of node 0.
#include <fmt/core.h>
#include <sys/stat.h>
#include <filesystem>

#include "hub/mapping.hpp"
#include "inspect/admin_socket.hpp"
#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/secrets.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "os/text.hpp"
#include "start/job_transfer.hpp"
#include "start/method.hpp"
#include "start/ssh/session.hpp"
#include "start/ssh/streams.hpp"
#include "start/starter.hpp"

namespace rankrun::launcher {
namespace ssh {
namespace {

bool is_local(const Host& host) {
    return host.user.empty() && host.port == 0 && is_this_host(host.name);
}

std::vector<std::string> command_for(const JobSpec& spec, const Host& host,
                                     const std::vector<std::string>& there) {
    if (is_local(host)) return there;
    std::vector<std::string> argv = spec.start.ssh.empty() ? usual_ssh() : spec.start.ssh;
    // The user's configuration may be meant for logins, and ask for a terminal or a command of its own.
    if (std::filesystem::path(argv[0]).filename() == "ssh")
        argv.insert(argv.begin() + 1, {"-T", "-o", "RemoteCommand=none"});
    if (host.port != 0) argv.insert(argv.end(), {"-p", std::to_string(host.port)});
    argv.push_back(host.user.empty() ? host.name : host.user + '@' + host.name);
    argv.push_back(quoted(there));
    return argv;
}

Task task_for(const JobSpec& spec, const os::Environment& environment) {
    Task task{.spec = spec, .umask = ::umask(0), .user = ::geteuid()};
    ::umask(task.umask);
    // Prefer $PWD: the path that the user took is likelier to exist on other hosts than its symlinks' target.
    std::error_code unknown;
    task.folder = environment.text("PWD");
    if (!task.folder.starts_with('/') || !std::filesystem::equivalent(task.folder, ".", unknown))
        task.folder = std::filesystem::current_path();
    if (::isatty(STDOUT_FILENO) == 1)
        task.spec.output.buffering = std::max(spec.output.buffering, Buffering::lines_if_possible);
    for (const auto& [name, value] : environment.entries()) task.environment.push_back({name, value});
    return task;
}

std::string some_of(std::vector<std::string> names) {
    constexpr std::size_t kMax = 16;
    const std::string more = names.size() > kMax ? fmt::format(" and {} more", names.size() - kMax) : "";
    names.resize(std::min(names.size(), kMax));
    return os::join(names, ", ") + more;
}

class SshStarter : public Starter {
public:
    SshStarter(const JobSpec& spec, const std::vector<Host>& hosts, const os::Environment& environment)
        : Starter(spec, spec.output, "ssh"),
          spec_(spec),
          hosts_(hosts),
          environment_(environment),
          task_(task_for(spec, environment)),
          beat_(spec.silence_limit() / kBeatsPerTimeout),
          members_(hosts_.size()) {}

private:
    enum class Phase { gathering, running, ending };

    struct Member {
        std::optional<Session> session;
        bool ready = false, over = false;
        std::string said;  // what the launcher printed before it was ready
    };

    void start_launchers(int input) override {
        source_ = input;
        files_ = raise_open_file_limit();
        loop_.post([this] { connect_more(); });
        beat_timer_.start(beat_);
        notice_.start(std::chrono::seconds(5));
        deadline_.start(spec_.timeouts.startup);
    }

    void connect_more() {
        constexpr std::size_t kMaxAtOnce = 128;
        while (phase_ == Phase::gathering && started_ < hosts_.size() && started_ < settled_ + kMaxAtOnce)
            connect(static_cast<int>(started_));
    }

    void connect(int index) {
        const std::vector<std::string> command =
            command_for(spec_, host(index), launcher_command(kRelayFlag));
        if (spec_.verbosity.verbose) output_.say("starting " + quoted(masked(command)));
        member(index).session.emplace(
            loop_, command, environment_, files_,
            Session::Handlers{.on_open = [this, index] { on_open(index); },
                              .on_message =
                                  [this, index](const Up& message) {
                                      std::visit([&](const auto& each) { this->take(index, each); }, message);
                                  },
                              .on_broken = [this, index](const std::string& why) { on_broken(index, why); }});
        started_ = std::max(started_, static_cast<std::size_t>(index) + 1);
    }

    // By default, sshd drops connections at random while ten others have yet to log in. That happens on a
    // jump host, so a dropped connection is tried again for as long as others get through.
    bool tries_again(int index) {
        constexpr auto kPatience = std::chrono::seconds(3);
        if (!member(index).session->was_dropped() || Clock::now() > last_opened_ + kPatience) return false;
        dropped_.push_back(index);
        if (!again_.active()) again_.start(std::chrono::milliseconds(200));
        return true;
    }

    void connect_dropped() {
        constexpr int kAtOnce = 8;
        for (int i = 0; i < kAtOnce && phase_ == Phase::gathering && !dropped_.empty(); ++i) {
            connect(dropped_.back());
            dropped_.pop_back();
        }
        if (phase_ == Phase::gathering && !dropped_.empty()) again_.start(std::chrono::milliseconds(200));
    }

    void on_open(int index) {
        task_.launcher = index;
        task_.launchers = static_cast<int>(hosts_.size());
        task_.listed_as = host(index).name;
        last_opened_ = Clock::now();
        send(index, task_);
    }

    void take(int index, const Ready& ready) {
        member(index).ready = true;
        if (index == 0) go_ = {ready.hub};
        if (hosts_.size() > ++settled_) return connect_more();
        if (!failures_.empty()) return give_up();
        phase_ = Phase::running;
        notice_.stop();
        deadline_.stop();
        // The starter knows only where rank 0 runs. If another rank reads stdin, every launcher gets a copy.
        std::vector<int> readers;
        for (int each = 0; each < std::ssize(hosts_); ++each) {
            if (suspended_) send(each, Raise{SIGTSTP});  // SIGTSTP arrived during the gathering phase
            send(each, go_);
            if (spec_.program.stdin_rank && (each == 0 || spec_.program.stdin_rank != 0)) {
                readers.push_back(each);
            } else {
                send(each, Data{});
            }
        }
        input_.emplace(loop_, source_, readers, sender());
        if (std::ranges::any_of(hosts_, is_local)) return;
        forwarding_.emplace(loop_, "via" + std::to_string(::getpid()), 0, [](const QueryRequest&) {});
        point_to_a_launcher();
    }

    void point_to_a_launcher() {
        const auto first = std::ranges::find_if(members_, [](const Member& each) { return !each.over; });
        if (!forwarding_ || first == members_.end()) return;
        forwarding_->greeting().via = command_for(spec_, host(static_cast<int>(first - members_.begin())),
                                                  {own_program_beside("rankrun-info"), admin::kRelayFlag});
    }

    void take(int index, const JobStatus& status) {
        if (!status.unlinked.empty()) return fail(index, "it has no route back: " + status.unlinked);
        if (index == 0 || !status_ || spec_.node_rules.failover) status_ = status;
    }

    void take(int index, const Data& data) {
        constexpr std::size_t kLongest = 65536;
        Member& from = member(index);
        if (from.ready) return outputs_.take(index, data);
        from.said = (from.said + data.bytes).substr(0, kLongest);
    }

    void take(int index, const Credit& credit) {
        if (input_) input_->take(index, credit);
    }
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

    // Only the loss of node 0 can end the job here. The hub detects the loss of any other launcher by itself,
    // and decides what to do.
    void on_broken(int index, const std::string& why) {
        if (phase_ == Phase::gathering && tries_again(index)) return;
        if (phase_ == Phase::gathering) return fail(index, why);
        const std::string text = fmt::format("lost {}: {}", host(index).name, why);
        if (index == 0 && !spec_.node_rules.failover) return close(kExitError, text);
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
        const int code = conclude(status_, first_code_);
        close(code, status_ ? status_->verdict : "");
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
                                              some_of(awaited()), duration_text(spec_.timeouts.startup))
                                : fmt::format("{} had not answered by then", some_of(awaited())));
        }
        close(kExitError, os::join(lines, "\n"));
    }

    void signal_launchers(const Signal& signal) override {
        if (signal.number == SIGTSTP || signal.number == SIGCONT) suspended_ = signal.number == SIGTSTP;
        if (is_stop_signal(signal.number) && phase_ == Phase::gathering)
            return close(
                exit_code_for_signal(signal.number),
                fmt::format("got {} while waiting for {}", signal_name(signal.number), some_of(awaited())));
        for (int index = 0; phase_ == Phase::running && index < std::ssize(hosts_); ++index)
            send(index, Raise{signal.number});
    }

    // Exiting is enough: the relays end the job when their ssh connections close.
    void abandon() override { ::_exit(kExitError); }

    // Handles an error on the loop, such as output that cannot be written.
    void on_error(const std::exception& error) override {
        if (phase_ == Phase::ending && code_ != 0) return;
        close(exit_code_for(error) == kExitNotFound ? kExitError : exit_code_for(error), error.what());
    }

    void on_child_exit(pid_t pid, int code) override {
        for (std::size_t i = 0; i < started_; ++i) members_[i].session->on_exit(pid, code);
    }

    void beat() {
        beat_timer_.start(beat_);
        // Wait only briefly for a silent host if the job is being stopped, or has ended after losing a
        // launcher.
        const bool is_over = stop_signal_ != 0 || (status_ && status_->lost_a_launcher);
        const auto briefly =
            static_cast<int>(std::clamp<long>(kSilenceWhileEnding / beat_, 1, kBeatsPerTimeout));
        for (std::size_t i = 0; i < started_; ++i)
            members_[i].session->beat(is_over ? briefly : beats_of_silence(spec_));
    }

    void close(int code, const std::string& verdict) {
        phase_ = Phase::ending;

        notice_.stop();
        deadline_.stop();
        for (std::size_t i = 0; i < started_; ++i) members_[i].session->close();
        outputs_.flush();
        end(code, verdict, /*limited=*/code != 0);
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
    int source_ = -1;
    Task task_;
    Clock::duration beat_;
    rlimit files_{};  // the limit on open files before rankrun raised it

    Outputs outputs_{loop_, output_, sender()};

    std::optional<Input> input_;
    /// Points rankrun-info to a launcher on another host, if no launcher runs on this one.
    std::optional<AdminSocket> forwarding_;

    Timer beat_timer_{loop_, [this] { beat(); }}, deadline_{loop_, [this] { give_up(); }};
    Timer notice_{loop_, [this] {
                      output_.say(spec_.verbosity.quiet ? "" : "still waiting for " + some_of(awaited()));
                  }};

    Timer again_{loop_, [this] { connect_dropped(); }};
    std::vector<int> dropped_;
    Time last_opened_ = Clock::now();

    Phase phase_ = Phase::gathering;
    std::vector<Member> members_;
    std::size_t started_ = 0, settled_ = 0, over_ = 0;
    Go go_;
    bool suspended_ = false;
    std::map<std::string, std::vector<std::string>> failures_;  // host names, by the cause of their failure
    std::optional<JobStatus> status_;
    int first_code_ = 0;
};

class OverSsh : public StartMethod {
public:
    OverSsh(const JobSpec& spec, const Surroundings& here, std::vector<Host> hosts)
        : StartMethod(spec, here.environment, "ssh", "other hosts are listed"), hosts_(std::move(hosts)) {
        role.launchers = static_cast<int>(hosts_.size());
    }

    std::vector<Host> nodes() const override { return hosts_; }
    bool uses(std::string_view option) const override { return option == "--ssh"; }

    int run() override {
        Starter::prepare(spec_, "ssh", role.warnings);
        return Starter::run(
            spec_.program, [this] { return std::make_unique<SshStarter>(spec_, hosts_, environment_); },
            [] {}, last_status);
    }

private:
    // Assumes that every listed host has the same hardware as this one.
    Layout foresee_layout(const Offer& own) const override {
        std::vector<Offer> offers;
        for (const Host& host : hosts_) {
            Offer& offer = offers.emplace_back(own);
            offer.launcher = static_cast<int>(offers.size()) - 1;
            offer.host = offer.host_id = offer.listed_as = host.name;
        }
        return lay_out_without_spares(spec_, offers);
    }

    std::vector<Host> hosts_;
};

}  // namespace
}  // namespace ssh

std::unique_ptr<StartMethod> start_over_ssh(const JobSpec& spec, const Surroundings& here) {
    std::vector<Host> hosts = distinct_hosts(spec.apps, spec.layout.hosts);
    if (hosts.empty() || (hosts.size() == 1 && ssh::is_local(hosts[0]))) return nullptr;
    if (std::ssize(hosts) > kMaxLaunchers)
        throw Error(fmt::format("{} hosts are more than the {} of one job", hosts.size(), kMaxLaunchers));
    return std::make_unique<ssh::OverSsh>(spec, here, std::move(hosts));
}

}  // namespace rankrun::launcher
