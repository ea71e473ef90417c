// Until its exec, a child runs in this process's memory, as it would after vfork(). No page tables are
// copied, and the child can report a failure by writing to a variable. Unlike with vfork(), the parent does
// not wait, which halves the time to start a job. The child allocates no memory.
//
// One race is accepted: the child shares errno with its parent, so if two calls fail at the same instant, one
// may be reported with the other's error.
#include "ranks/spawn.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <charconv>
#include <cstdlib>
#include <set>

#include "io/limits.hpp"
#include "job/exit_codes.hpp"
#include "os/text.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kStackSize = std::size_t{64} * 1024;

// ThreadSanitizer would mistake a child that shares memory for the thread that started it.
#ifdef __SANITIZE_THREAD__
constexpr bool kMayShareMemory = false;
#elif defined(__has_feature)
constexpr bool kMayShareMemory = !__has_feature(thread_sanitizer);
#else
constexpr bool kMayShareMemory = true;
#endif

// Returns the signals that a child must reset. An exec resets handlers, but an ignored signal stays ignored.
// The list is built once, so it always includes the three signals that the launcher may start to ignore
// later.
const std::vector<int>& ignored_signals() {
    static const std::vector<int> ignored = [] {
        std::vector<int> found{SIGPIPE, SIGXFSZ, SIGTTOU};
        for (int signal = 1; signal <= SIGRTMAX; ++signal) {
            struct sigaction action {};
            if (::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
                found.push_back(signal);
        }
        return found;
    }();
    return ignored;
}

// Close-on-exec is not enough, because libraries in the launcher may open descriptors without it. On old
// kernels, which lack close_range(), this does nothing.
void close_between([[maybe_unused]] unsigned first, [[maybe_unused]] unsigned last) {
#ifdef SYS_close_range
    // A call that fails would overwrite errno, which the child shares with its parent and its siblings.
    if (first <= last) ::syscall(SYS_close_range, first, last, 0);
#endif
}

void arrange_descriptors(const SpawnRequest& request) {
    for (int fd = 0; fd <= STDERR_FILENO; ++fd) {
        const int source = request.standard[static_cast<std::size_t>(fd)];
        if (source != fd) ::dup2(source, fd);
    }
    if (request.extra >= 0) {
        ::dup2(request.extra, kExtraDescriptor);
        ::fcntl(kExtraDescriptor, F_SETFD, 0);
    }
    unsigned first = STDERR_FILENO + 1;
    const auto close_up_to = [&](unsigned last) {
        constexpr unsigned kExtra = kExtraDescriptor;
        if (request.extra >= 0 && first <= kExtra && kExtra <= last)
            close_between(std::exchange(first, kExtra + 1), kExtra - 1);
        close_between(first, last);
    };
    for (const int fd : request.kept) {
        close_up_to(static_cast<unsigned>(fd) - 1);
        ::fcntl(fd, F_SETFD, 0);
        first = static_cast<unsigned>(fd) + 1;
    }
    close_up_to(~0U);
}

}  // namespace

Spawn::Spawn(const Program& program, const os::Environment& environment, SpawnRequest request)
    : program_(program),
      image_(program, environment),
      request_(std::move(request)),
      stack_(std::malloc(kStackSize), std::free),
      parent_(request_.is_sibling ? ::getppid() : ::getpid()) {
    ignored_signals();  // build the list here, because the child must not allocate
    start();
    if (pid_ < 0) throw resource_error("cannot start a process");
}

[[gnu::noinline]] void Spawn::start() {
    const auto child = [](void* self) {
        static_cast<Spawn*>(self)->become_program();
        return kExitError;
    };
    // A sibling gets memory of its own, since this process cannot see whether it has died.
    if (request_.is_sibling && stack_) {
        pid_ = ::clone(child, static_cast<char*>(stack_.get()) + kStackSize, CLONE_PARENT | SIGCHLD, this);
        return;
    }
    if (kMayShareMemory && stack_) {
        sharing_ = 1;
        pid_ = ::clone(child, static_cast<char*>(stack_.get()) + kStackSize,
                       CLONE_VM | CLONE_CHILD_CLEARTID | SIGCHLD, this, nullptr, nullptr, &sharing_);
        if (pid_ > 0) return;
        sharing_ = 0;  // emulators refuse these clone() flags, so fall back to vfork()
    }
    const pid_t pid = ::vfork();  // NOLINT(*vfork*)
    if (pid == 0) {
        become_program();  // NOLINT(*Vfork*)
        ::_exit(kExitError);
    }
    pid_ = pid;
}

bool Spawn::arrives_by(Time deadline) {
    while (sharing_ != 0) {
        const auto left = std::chrono::nanoseconds(deadline - Clock::now()).count();
        if (left <= 0) break;
        const timespec wait{left / 1'000'000'000, left % 1'000'000'000};
        ::syscall(SYS_futex, &sharing_, FUTEX_WAIT, 1, &wait);
    }
    if (sharing_ == 0) return true;
    // Also check whether the child has died, because a core dump does not clear `sharing_`.
    siginfo_t state{};
    return ::waitid(P_PID, static_cast<id_t>(pid_), &state, WEXITED | WNOHANG | WNOWAIT) != 0 ||
           state.si_pid != 0;
}

void Spawn::await_exec() {
    while (sharing_ != 0 && !arrives_by(Clock::now() + std::chrono::milliseconds(100)))
        ::kill(pid_, SIGCONT);  // a stopped child must not be left sharing this process's memory
}

bool Spawn::runs() const {
    if (exec_error_ != 0) program_.throw_exec_error(exec_error_);
    return !cancelled_;
}

pid_t Spawn::finish() {
    await_exec();
    if (exec_error_ != 0 || cancelled_) ::waitpid(pid_, nullptr, 0);
    return runs() ? pid_ : 0;
}

void Spawn::become_program() noexcept {
    ::prctl(PR_SET_PDEATHSIG, request_.parent_death_signal);
    if (::getppid() != parent_) return;
    if (request_.takes_terminal) {
        ::setsid();
        ::ioctl(request_.standard[STDIN_FILENO], TIOCSCTTY, 0);
    } else {
        ::setpgid(0, request_.group);
    }
    if (request_.leave_terminal >= 0) ::ioctl(request_.leave_terminal, TIOCNOTTY);
    if (request_.before_exec && !request_.before_exec()) {
        cancelled_ = true;
        return;
    }
    arrange_descriptors(request_);
    if (request_.open_files) ::setrlimit(RLIMIT_NOFILE, &*request_.open_files);

    // Use the raw system call, because a sanitizer's wrapper would change its records in the parent's memory.
    const std::array<unsigned long, 8> default_action{}, ignoring_action{1};
    for (const int signal : ignored_signals()) {
        if (signal == SIGPIPE && request_.keeps_sigpipe_ignored) continue;
        ::syscall(SYS_rt_sigaction, signal, default_action.data(), nullptr, _NSIG / 8);
    }
    for (const int signal : request_.ignored)
        ::syscall(SYS_rt_sigaction, signal, ignoring_action.data(), nullptr, _NSIG / 8);
    sigset_t none;
    sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);

    exec_error_ = image_.exec();
}

CommandResult run_command(const std::vector<std::string>& command, const os::Environment& environment,
                          std::chrono::milliseconds limit, int input) {
    using std::chrono::steady_clock;
    auto [reader, writer] = make_pipe();
    const os::UniqueFd nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    const pid_t pid = Spawn({command, environment}, environment,
                            {.standard = {input >= 0 ? input : nothing.get(), writer.get(), writer.get()}})
                          .finish();
    writer.reset();

    CommandResult result;
    const auto deadline = steady_clock::now() + limit;
    for (std::array<char, 4096> buffer{};;) {
        const auto left =
            std::chrono::ceil<std::chrono::milliseconds>(deadline - steady_clock::now()).count();
        pollfd ready{reader.get(), POLLIN, 0};
        if (left <= 0 || ::poll(&ready, 1, static_cast<int>(left)) == 0) {
            ::kill(-pid, SIGKILL);
            break;
        }
        const ssize_t count = ::read(reader.get(), buffer.data(), buffer.size());
        if (count <= 0) break;
        result.output.append(buffer.data(), static_cast<std::size_t>(count));
    }
    int status = 0;
    ::waitpid(pid, &status, 0);
    result.code = exit_code_of(status);
    return result;
}

std::vector<int> descriptors_named_in(const std::vector<App>& apps) {
    std::set<int> named;
    for (const App& app : apps) {
        for (const std::string& word : app.texts()) {
            // An argument with white space is an inline script, whose descriptor numbers are its own.
            if (word.find_first_of(" \t\n") != std::string::npos) continue;
            for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
                for (auto at = word.find(folder); at != std::string::npos; at = word.find(folder, at + 1)) {
                    int fd = 0;
                    std::from_chars(word.data() + at + folder.size(), word.data() + word.size(), fd);
                    if (fd > STDERR_FILENO && ::fcntl(fd, F_GETFD) >= 0) named.insert(fd);
                }
            }
        }
    }
    return {named.begin(), named.end()};
}

int exit_code_of(int wait_status) {
    return WIFSIGNALED(wait_status) ? exit_code_for_signal(WTERMSIG(wait_status)) : WEXITSTATUS(wait_status);
}

std::map<std::string, std::string> libraries_of(const std::string& word, const os::Environment& environment) {
    Dl_info loader{};
    if (word.starts_with('-') || ::dladdr(reinterpret_cast<void*>(::getauxval(AT_BASE)), &loader) == 0)
        return {};
    std::map<std::string, std::string> files;
    try {
        const std::string path = Program({word}, environment).path();
        const CommandResult listed =
            run_command({loader.dli_fname, "--list", path}, environment, std::chrono::minutes(1));
        for (const std::string& line : os::split(listed.output, '\n')) {  // NAME => FILE (ADDRESS)
            if (!line.starts_with('\t')) continue;
            const std::size_t arrow = line.find(" => "), file = arrow == std::string::npos ? 1 : arrow + 4;
            files[line.substr(1, line.find(' ') - 1)] = line.substr(file, line.rfind(" (") - file);
        }
    } catch (const ExitError&) {
        // `word` is not a program.
    }
    return files;
}

}  // namespace rankrun::launcher
