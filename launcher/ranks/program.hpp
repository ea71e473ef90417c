// Finding a program and executing it, with no shell in between.
#pragma once

#include <string>
#include <vector>

#include "job/app.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// A command whose program has been found. Errors are ExitErrors with the shell's codes, 126 and 127.
class Program {
public:
    Program(std::vector<std::string> command, const os::Environment& environment);

    /// An app's folder, if it has one, is searched after PATH, as the MPIs' launchers do.
    static Program of_app(const App& app, os::Environment environment);
    /// One that is not looked for. To run it fails, unless its name is a path that leads to it.
    static Program unfound(std::vector<std::string> command);

    /// Where it is to run; empty for here.
    const std::string& folder() const { return folder_; }
    const std::string& path() const { return path_; }
    const std::vector<std::string>& command() const { return command_; }
    [[noreturn]] void throw_exec_error(int code) const;

    /// Replaces this process, leaving its descriptors and signals as they are.
    [[noreturn]] void exec(const os::Environment& environment) const;

private:
    Program() = default;

    std::vector<std::string> command_;
    std::string path_, folder_;
};

/// The arrays that execve() takes, built beforehand. `program` must outlive it.
class ExecImage {
public:
    ExecImage(const Program& program, const os::Environment& environment);
    ExecImage(const ExecImage&) = delete;
    ExecImage& operator=(const ExecImage&) = delete;

    /// Async-signal-safe. Returns only on failure, with the error's number. A text file without "#!" is given
    /// to sh, as execvp() would.
    int exec() noexcept;

private:
    const char *path_, *folder_;
    std::vector<const char*> arguments_;
    std::string text_;
    std::vector<char*> variables_;
};

/// The file that this process runs.
std::string own_program();
/// Another of rankrun's programs, in the same folder.
inline std::string own_program_beside(const std::string& name) {
    const std::string own = own_program();
    return own.substr(0, own.rfind('/') + 1) + name;
}

}  // namespace rankrun::launcher
