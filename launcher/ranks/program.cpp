#include "ranks/program.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <array>
#include <climits>
#include <filesystem>
#include <utility>

#include "job/exit_codes.hpp"
#include "os/system_error.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::launcher {
namespace {

constexpr const char* kUsualPath = "/usr/local/bin:/usr/bin:/bin";

int execute_permission(const std::string& path) {
    struct stat status {};
    if (::stat(path.c_str(), &status) != 0) return errno;
    if (S_ISDIR(status.st_mode)) return EISDIR;
    return ::access(path.c_str(), X_OK) == 0 ? 0 : errno;
}

bool is_text(const char* path) noexcept {
    std::array<char, 128> start{};
    const os::UniqueFd file(::open(path, O_RDONLY | O_CLOEXEC));
    const ssize_t size = ::read(file.get(), start.data(), start.size());
    return size >= 0 && std::string_view(start.data(), static_cast<std::size_t>(size)).find('\0') ==
                            std::string_view::npos;
}

}  // namespace

Program::Program(std::vector<std::string> command, const os::Environment& environment)
    : command_(std::move(command)), path_(command_.at(0)) {
    const std::string& name = command_[0];
    if (name.find('/') != std::string::npos) {
        if (const int code = execute_permission(name); code != 0) throw_exec_error(code);
        return;
    }
    const std::string folders = environment.get("PATH").value_or(kUsualPath);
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

Program Program::of_app(const App& app, os::Environment environment) {
    if (app.folder.empty()) return {app.command, environment};
    const std::filesystem::path folder =
        app.folder == "." ? std::filesystem::current_path() : std::filesystem::absolute(app.folder);
    if (::access((folder / ".").c_str(), X_OK) != 0) throw os::SystemError("cannot enter " + folder.string());
    const std::string& name = app.file.empty() ? app.command.at(0) : app.file;
    environment.set("PATH", environment.get("PATH").value_or(kUsualPath) + ':' + folder.string());
    Program program({name.find('/') == std::string::npos
                         ? name
                         : (folder / name.substr(name.starts_with("./") ? 2 : 0)).string()},
                    environment);
    program.path_ = std::filesystem::absolute(program.path_);
    program.command_ = app.command;
    program.folder_ = folder;
    return program;
}

Program Program::unfound(std::vector<std::string> command) {
    std::string path = command.at(0);
    return Program(Found{std::move(command), std::move(path), ""});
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

ExecImage::ExecImage(const Program& program, const os::Environment& environment)
    : path_(program.path().c_str()), folder_(program.folder().c_str()) {
    arguments_.push_back(nullptr);  // room for the shell's name
    for (const std::string& word : program.command()) arguments_.push_back(word.c_str());
    arguments_.push_back(nullptr);

    std::size_t size = 0;
    for (const auto& [name, value] : environment.entries()) size += name.size() + value.size() + 2;
    text_.resize(size);
    variables_.reserve(environment.entries().size() + 1);
    char* next = text_.data();
    for (const auto& [name, value] : environment.entries()) {
        variables_.push_back(next);
        next += name.copy(next, name.size());
        *next++ = '=';
        next += value.copy(next, value.size()) + 1;
    }
    variables_.push_back(nullptr);
}

int ExecImage::exec() noexcept {
    if (*folder_ != '\0' && ::chdir(folder_) != 0) return errno;
    auto* const arguments = const_cast<char**>(arguments_.data());
    // The child may share errno with other processes, which can overwrite it at any moment. So a failed exec
    // is repeated until it has given the same code twice running.
    int code = 0;
    for (int before = -1; code != before;) {
        ::execve(path_, arguments + 1, variables_.data());
        before = std::exchange(code, errno);
    }
    if (code == ENOEXEC && is_text(path_)) {
        arguments_[0] = "/bin/sh";
        arguments_[1] = path_;
        ::execve(arguments_[0], arguments, variables_.data());
    }
    return code;
}

bool is_on_path(const std::string& name, const os::Environment& environment) {
    try {
        return !Program({name}, environment).path().empty();
    } catch (const ExitError&) {
        return false;
    }
}

std::string own_library_file(const char* option, const char* name) {
    std::string path =
        (std::filesystem::path(own_program_beside("../libexec/rankrun")) / name).lexically_normal();
    if (::access(path.c_str(), R_OK) != 0)
        throw Error(fmt::format("{} needs {}, which is missing; install all of rankrun", option, path));
    if (path.find_first_of(" :") != std::string::npos)
        throw Error(fmt::format(
            "{} cannot preload {}, since that path has a space or a colon; install rankrun elsewhere", option,
            path));
    return path;
}

std::string own_program() {
    std::array<char, PATH_MAX> path{};
    if (::readlink("/proc/self/exe", path.data(), path.size() - 1) < 0) {
        throw os::SystemError("cannot find rankrun's own file");
    }
    return path.data();
}

}  // namespace rankrun::launcher
