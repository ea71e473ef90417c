// A process that supervises ranks kills all of its descendants between attempts. Its helper is therefore its
// sibling, a child of the front, which reaps it.
#include "ranks/nvml_helper.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <csignal>
#include <thread>

#include "job/values.hpp"
#include "job/wording.hpp"
#include "ranks/process_tree.hpp"

namespace rankrun::launcher {
namespace {

constexpr Duration kSlice{100};

// Returns "" if the other end is gone.
std::string next_message(int socket) {
    return receive_message(socket, placement::NvmlSession::longest_message).value_or("");
}

bool hangs_up_within(int socket, int milliseconds) {
    pollfd state{socket, 0, 0};
    return ::poll(&state, 1, milliseconds) > 0;
}

}  // namespace

NvmlProcess::NvmlProcess() {
    constexpr const char* kVariable = "RANKRUN_NVML_TIMEOUT";
    if (!environment_.text(kVariable).empty())
        limit_ = parse_deadline(kVariable, environment_.text(kVariable));
}

void NvmlProcess::start() {
    helper_ = HelperProcess::start(
        {.flag = kNvmlHelperFlag, .group = ::getpgrp(), .is_sibling = supervises_ranks()}, environment_);
}

void NvmlProcess::end() {
    if (!helper_.socket) return;
    // Once the helper has hung up, the front may have reaped it, and its pid may be another process's.
    if (!hangs_up_within(helper_.socket.get(), 0)) ::kill(helper_.pid, SIGKILL);
    hangs_up_within(helper_.socket.get(), 1000);
    helper_.socket.reset();
    reap_within(helper_.pid, std::chrono::seconds(1));
}

// Counts slices instead of reading the clock, so that the time for which the job is suspended does not count.
bool NvmlProcess::await_answer() {
    for (Duration waited{0}; waited < limit_; waited += kSlice) {
        pollfd ready{helper_.socket.get(), POLLIN, 0};
        if (::poll(&ready, 1, kSlice.count()) > 0) return true;
        if (while_waiting) while_waiting(waited + kSlice);
    }
    return false;
}

NvmlProcess::Reply NvmlProcess::ask(std::string_view question) {
    // Something else than the question may have killed the helper, so a second one gets to try.
    for (int tries = 0; tries < 2; ++tries) {
        try {
            if (!helper_.socket) start();
        } catch (const Error& error) {
            return {.problem = fmt::format("NVML cannot be asked: {}", error.what())};
        }
        post_message(helper_.socket.get(), question);
        if (!await_answer()) {
            end();
            return {.problem = fmt::format("NVML did not answer within {}", duration_text(limit_))};
        }
        if (std::string answer = next_message(helper_.socket.get()); !answer.empty())
            return {std::move(answer)};
        end();
    }
    return {.problem = "NVML crashed"};
}

placement::Host discover_host(placement::Discovery wanted) {
    wanted.nvml = std::make_shared<NvmlProcess>();
    return placement::Host(wanted);
}

int run_nvml_helper() {
    ::prctl(PR_SET_NAME, "rankrun-nvml");
    const rlimit no_core{};
    ::setrlimit(RLIMIT_CORE, &no_core);  // its core would replace a rank's
    // Slurm and the terminal signal every process of a job. Blocking would not do, since NVML's threads may
    // unblock signals. A fault still kills a process that ignores its signal.
    for (int signal = 1; signal <= SIGRTMAX; ++signal) {
        if (signal != SIGCHLD) std::signal(signal, SIG_IGN);
    }
    std::thread([] {
        while (!hangs_up_within(STDIN_FILENO, -1)) {
        }
        ::_exit(0);
    }).detach();

    placement::NvmlSession session;
    for (std::string question = next_message(STDIN_FILENO); !question.empty();
         question = next_message(STDIN_FILENO)) {
        const std::string answer = session.answer(question);
        ::send(STDIN_FILENO, answer.data(), answer.size(), MSG_NOSIGNAL);
    }
    ::_exit(0);
}

}  // namespace rankrun::launcher
