// vfork() spares the copy of the page tables, and lets a failed exec report through shared memory. Everything
// that allocates is done before it.
#include "supervision/spawn.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <climits>

#include "exit_codes.hpp"
#include "os/unique_fd.hpp"
#include "supervision/limits.hpp"

namespace rankrun::launcher {
namespace {

// The arrays that execve() takes. A text file without "#!" is given to sh, as execvp() would.
class ExecImage {
public:
    ExecImage(const Program& program, const os::Environment& environment) : path_(program.path().c_str()) {
        arguments_.push_back(nullptr);  // room for the shell's name
        for (const std::string& word : program.command()) arguments_.push_back(word.c_str());
        arguments_.push_back(nullptr);
        for (const auto& [name, value] : environment.entries()) {
            text_.append(name).append(1, '=').append(value).append(1, '\0');
        }
        for (std::size_t at = 0; at < text_.size(); at = text_.find('\0', at) + 1)
            variables_.push_back(&text_[at]);
        variables_.push_back(nullptr);
    }

    /// Async-signal-safe. Returns only on failure, with the error's number.
    int exec() noexcept {
        auto* const arguments = const_cast<char**>(arguments_.data());
        ::execve(path_, arguments + 1, variables_.data());
        const int code = errno;
        if (code == ENOEXEC && is_text()) {
            arguments_[0] = "/bin/sh";
            arguments_[1] = path_;
            ::execve(arguments_[0], arguments, variables_.data());
        }
        return code;
    }

private:
    bool is_text() const noexcept {
        std::array<char, 128> start{};
        const os::UniqueFd file(::open(path_, O_RDONLY | O_CLOEXEC));
        const ssize_t size = ::read(file.get(), start.data(), start.size());
        return size >= 0 && std::string_view(start.data(), static_cast<std::size_t>(size)).find('\0') ==
                                std::string_view::npos;
    }

    const char* path_;
    std::vector<const char*> arguments_;
    std::string text_;
    std::vector<char*> variables_;
};

struct ChildFailure {
    int exec_error = 0;
    bool cancelled = false;
};

// Only ignored signals survive an exec. They are the same for every child, so they are looked up once.
const std::vector<int>& ignored_signals() {
    static const std::vector<int> ignored = [] {
        std::vector<int> found;
        for (int signal = 1; signal <= SIGRTMAX; ++signal) {
            struct sigaction action {};
            if (::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN)
                found.push_back(signal);
        }
        return found;
    }();
    return ignored;
}

// Libraries in the launcher may open descriptors without close-on-exec. Old kernels lack this call.
void close_between([[maybe_unused]] unsigned first, [[maybe_unused]] unsigned last) {
#ifdef SYS_close_range
    ::syscall(SYS_close_range, first, last, 0);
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
    close_between(STDERR_FILENO + 1, request.extra >= 0 ? kExtraDescriptor - 1 : kExtraDescriptor);
    close_between(kExtraDescriptor + 1, ~0U);
}

[[noreturn]] void become_program(ExecImage& image, const SpawnRequest& request, pid_t parent,
                                 const std::vector<int>& ignored, volatile ChildFailure& failure) noexcept {
    ::prctl(PR_SET_PDEATHSIG, request.parent_death_signal);
    if (::getppid() != parent) ::_exit(kExitError);
    ::setpgid(0, request.group);
    if (request.leave_terminal >= 0) ::ioctl(request.leave_terminal, TIOCNOTTY);
    if (request.before_exec && !request.before_exec()) {
        failure.cancelled = true;
        ::_exit(kExitError);
    }
    arrange_descriptors(request);
    if (request.open_files) ::setrlimit(RLIMIT_NOFILE, &*request.open_files);

    // Through the kernel, because a sanitizer's wrapper would change the parent's records.
    const std::array<unsigned long, 8> default_action{};
    for (const int signal : ignored)
        ::syscall(SYS_rt_sigaction, signal, default_action.data(), nullptr, _NSIG / 8);
    sigset_t none;
    sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);

    failure.exec_error = image.exec();
    ::_exit(kExitError);
}

[[gnu::noinline]] pid_t fork_and_exec(ExecImage& image, const SpawnRequest& request,
                                      volatile ChildFailure& failure) {
    const std::vector<int>& ignored = ignored_signals();
    const pid_t parent = ::getpid();
    const pid_t pid = ::vfork();                                             // NOLINT(*vfork*)
    if (pid == 0) become_program(image, request, parent, ignored, failure);  // NOLINT(*Vfork*)
    return pid;
}

int execute_permission(const std::string& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) return errno;
    if (S_ISDIR(status.st_mode)) return EISDIR;
    return ::access(path.c_str(), X_OK) == 0 ? 0 : errno;
}

}  // namespace

Program::Program(std::vector<std::string> command, const os::Environment& environment)
    : command_(std::move(command)), path_(command_.at(0)) {
    const std::string& name = command_[0];
    if (name.find('/') != std::string::npos) {
        if (const int code = execute_permission(name); code != 0) throw_exec_error(code);
        return;
    }
    const std::string folders = environment.get("PATH").value_or("/usr/local/bin:/usr/bin:/bin");
    std::string forbidden;
    for (std::size_t start = 0; start <= folders.size();) {
        const auto end = std::min(folders.find(':', start), folders.size());
        path_ = (end == start ? "." : folders.substr(start, end - start)) + '/' + name;
        const int code = execute_permission(path_);
        if (code == 0) return;
        if (code == EACCES && forbidden.empty() && ::access(path_.c_str(), F_OK) == 0) forbidden = path_;
        start = end + 1;
    }
    path_ = forbidden;
    if (!forbidden.empty()) throw_exec_error(EACCES);
    throw ExitError(
        kExitNotFound,
        fmt::format("cannot run '{}': it is not in PATH{}", name,
                    execute_permission(name) == 0 ? "; put ./ before it to run the one here" : ""));
}

void Program::throw_exec_error(int code) const {
    const bool missing = code == ENOENT || code == ENOTDIR;
    const bool interpreter = code == ENOENT && ::access(path_.c_str(), F_OK) == 0;
    throw ExitError(missing ? kExitNotFound : kExitNotExecutable,
                    fmt::format("cannot run '{}': {}", path_,
                                interpreter ? "the interpreter or loader that it names does not exist"
                                            : std::generic_category().message(code)));
}

void Program::exec(const os::Environment& environment) const {
    throw_exec_error(ExecImage(*this, environment).exec());
}

pid_t spawn(const Program& program, const os::Environment& environment, const SpawnRequest& request) {
    ExecImage image(program, environment);
    volatile ChildFailure failure;
    const pid_t pid = fork_and_exec(image, request, failure);
    if (pid < 0) throw resource_error("cannot start a process");
    if (failure.exec_error == 0 && !failure.cancelled) return pid;
    ::waitpid(pid, nullptr, 0);
    if (failure.cancelled) return 0;
    program.throw_exec_error(failure.exec_error);
}

CommandResult run_command(const std::vector<std::string>& command, const os::Environment& environment,
                          std::chrono::milliseconds limit) {
    using std::chrono::steady_clock;
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) throw resource_error("cannot make a pipe");
    const os::UniqueFd reader(ends[0]);
    os::UniqueFd writer(ends[1]);
    const os::UniqueFd nothing(::open("/dev/null", O_RDONLY | O_CLOEXEC));
    const pid_t pid =
        spawn({command, environment}, environment, {.standard = {nothing.get(), ends[1], ends[1]}});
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

std::string own_program() {
    std::array<char, PATH_MAX> path{};
    if (::readlink("/proc/self/exe", path.data(), path.size() - 1) < 0) {
        throw os::SystemError("cannot find rankrun's own file");
    }
    return path.data();
}

int exit_code_of(int wait_status) {
    return WIFSIGNALED(wait_status) ? exit_code_for_signal(WTERMSIG(wait_status)) : WEXITSTATUS(wait_status);
}

}  // namespace rankrun::launcher
