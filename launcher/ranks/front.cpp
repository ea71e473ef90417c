#include "ranks/front.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <csignal>

#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/exit_codes.hpp"
#include "job/wording.hpp"
#include "ranks/process_tree.hpp"
#include "ranks/signals.hpp"

namespace rankrun::launcher {
namespace {

[[noreturn]] void become_child(const FrontPlan& plan, Lifeline lifeline) {
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    ::prctl(PR_SET_PDEATHSIG, SIGCONT);  // a stopped child must wake up to clean up after a dead front
    std::signal(SIGTTOU, SIG_IGN);       // the child writes to the terminal from the background
    ::setpgid(0, 0);
    try {
        plan.child(lifeline);
    } catch (const std::exception& error) {
        say(error.what());
    }
    ::_exit(kExitError);
}

// Relays signals to the child until it exits, and returns its wait status.
int relay_until_exit(pid_t child, bool suspends) {
    const os::UniqueFd signals = open_signal_descriptor();
    for (;;) {
        int status = 0;
        for (pid_t pid = 0; (pid = reap_child(-1, &status, WNOHANG)) > 0;) {
            if (pid == child) return status;
        }
        pollfd ready{signals.get(), POLLIN, 0};
        ::poll(&ready, 1, -1);
        while (const auto signal = read_signal(signals.get())) {
            if (signal->number == SIGCHLD) continue;
            relay_signal(child, *signal);
            if (signal->number == SIGCONT || is_stop_signal(signal->number)) ::kill(child, SIGCONT);
            if (signal->number == SIGTSTP && suspends) ::raise(SIGSTOP);
        }
    }
}

void die_of(int signal) {
    ::prctl(PR_SET_DUMPABLE, 0);  // this process's core would replace the rank's
    std::signal(signal, SIG_DFL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, signal);
    ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
    ::raise(signal);
}

}  // namespace

std::optional<std::string> Lifeline::receive() {
    std::string message(std::size_t{64} * 1024, '\0');
    const ssize_t size = ::recv(socket_.get(), message.data(), message.size(), 0);
    if (size <= 0) return std::nullopt;
    message.resize(static_cast<std::size_t>(size));
    return message;
}

bool Lifeline::front_is_gone() const {
    pollfd state{socket_.get(), 0, 0};
    return ::poll(&state, 1, 0) > 0;
}

void Lifeline::finish(int code, int signal) {
    const auto byte = static_cast<char>(signal);
    ::send(socket_.get(), &byte, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
    ::_exit(code);
}

void pause_in_case_of_kill() {
    ::poll(nullptr, 0, 200);
}

int run_front(const FrontPlan& plan) {
    // A shell that execs rankrun leaves it its own children, such as the tee in "> >(tee log)". The clean-up
    // must spare those.
    const std::vector<Process> inherited = own_descendants();

    auto [own_end, child_end] = make_socket_pair(SOCK_SEQPACKET, /*watched=*/false);
    const pid_t group = ::getpgrp();
    ::prctl(PR_SET_CHILD_SUBREAPER, 1);
    const pid_t child = ::fork();
    if (child < 0) throw resource_error("cannot start rankrun's second process");
    if (child == 0) {
        own_end.reset();
        become_child(plan, Lifeline(std::move(child_end), group));
    }
    child_end.reset();

    const auto clean_up = [&] {
        const auto deadline = Clock::now() + plan.term_first;
        while (Clock::now() < deadline && ::waitpid(-1, nullptr, WNOHANG) >= 0) ::poll(nullptr, 0, 10);
        const auto stuck = kill_descendants(std::chrono::seconds(30), inherited);
        plan.clean_up();
        if (!stuck.empty()) say(unkillable_text(stuck));
    };
    int status = 0;
    try {
        if (plan.meanwhile) {
            plan.meanwhile([fd = own_end.get()](const std::string& message) {
                ::send(fd, message.data(), message.size(), MSG_NOSIGNAL);
            });
        }
        status = relay_until_exit(child, plan.suspends);
    } catch (const std::exception&) {
        ::kill(child, SIGKILL);
        clean_up();
        throw;
    }
    char signal = 0;
    if (::recv(own_end.get(), &signal, 1, MSG_DONTWAIT) == 1 && WIFEXITED(status)) {
        reap_within(-child, std::chrono::seconds(2));  // NVML's helper, which is in the child's group
        if (signal != 0) die_of(signal);
        return WEXITSTATUS(status);
    }
    clean_up();
    if (WIFSIGNALED(status)) {
        if (!plan.suspends) pause_in_case_of_kill();
        say(fmt::format("rankrun's second process (pid {}) was killed by {}; killed the ranks", child,
                        signal_name(WTERMSIG(status))));
    }
    return kExitError;
}

}  // namespace rankrun::launcher
