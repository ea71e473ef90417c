// A process that supervises ranks kills all of its descendants between attempts. Its helper is therefore its
// sibling, a child of the front, which reaps it.
#include "ranks/nvml_helper.hpp"

#include <fmt/core.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <thread>

#include "io/limits.hpp"
#include "job/values.hpp"
#include "job/wording.hpp"
#include "ranks/process_tree.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {
namespace {

constexpr Duration kSlice{100};

// Returns "" if the other end is gone.
std::string receive_message(int socket) {
    std::string message(placement::NvmlSession::longest_message, '\0');
    const ssize_t size = TEMP_FAILURE_RETRY(::recv(socket, message.data(), message.size(), 0));
    message.resize(static_cast<std::size_t>(std::max<ssize_t>(size, 0)));
    return message;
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
    auto [own_end, helpers_end] = make_socket_pair(SOCK_SEQPACKET, /*watched=*/false);
    // A helper that is stuck in the driver must not keep the job's pipes open.
    const os::UniqueFd null(::open("/dev/null", O_WRONLY | O_CLOEXEC));
    const Program program(Program::Found{{"rankrun", kNvmlHelperFlag}, "/proc/self/exe"});
    pid_ = Spawn(program, environment_,
                 {.standard = {helpers_end.get(), null.get(), null.get()},
                  .group = ::getpgrp(),
                  .parent_death_signal = 0,
                  .is_sibling = supervises_ranks()})
               .finish();
    socket_ = std::move(own_end);
}

void NvmlProcess::end() {
    if (!socket_) return;
    // Once the helper has hung up, the front may have reaped it, and its pid may be another process's.
    if (!hangs_up_within(socket_.get(), 0)) ::kill(pid_, SIGKILL);
    hangs_up_within(socket_.get(), 1000);
    socket_.reset();
    reap_within(pid_, std::chrono::seconds(1));
}

// Counts slices instead of reading the clock, so that the time for which the job is suspended does not count.
bool NvmlProcess::await_answer() {
    for (Duration waited{0}; waited < limit_; waited += kSlice) {
        pollfd ready{socket_.get(), POLLIN, 0};
        if (::poll(&ready, 1, kSlice.count()) > 0) return true;
        if (while_waiting) while_waiting(waited + kSlice);
    }
    return false;
}

NvmlProcess::Reply NvmlProcess::ask(std::string_view question) {
    // Something else than the question may have killed the helper, so a second one gets to try.
    for (int tries = 0; tries < 2; ++tries) {
        try {
            if (!socket_) start();
        } catch (const Error& error) {
            return {.problem = fmt::format("NVML cannot be asked: {}", error.what())};
        }
        ::send(socket_.get(), question.data(), question.size(), MSG_NOSIGNAL | MSG_DONTWAIT);
        if (!await_answer()) {
            end();
            return {.problem = fmt::format("NVML did not answer within {}", duration_text(limit_))};
        }
        if (std::string answer = receive_message(socket_.get()); !answer.empty()) return {std::move(answer)};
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
    for (std::string question = receive_message(STDIN_FILENO); !question.empty();
         question = receive_message(STDIN_FILENO)) {
        const std::string answer = session.answer(question);
        ::send(STDIN_FILENO, answer.data(), answer.size(), MSG_NOSIGNAL);
    }
    ::_exit(0);
}

}  // namespace rankrun::launcher
