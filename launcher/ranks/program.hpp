// Finds a program and executes it, without a shell in between.
#pragma once

#include <string>
#include <vector>

#include "job/app.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {

/// A command whose program has been found. A failure to find or run it throws ExitError with the code that a
/// shell would use, 126 or 127.
class Program {
public:
    Program(std::vector<std::string> command, const os::Environment& environment);

    /// Finds an app's program. The app's folder, if it has one, is searched after PATH, as the MPIs'
    /// launchers do.
    static Program of_app(const App& app, os::Environment environment);
    /// Returns a Program without searching for it. Running it fails unless its name is a valid path to it.
    static Program unfound(std::vector<std::string> command);

    /// What has been found out about a program, in a form that can be sent to another process.
    struct Found {
        std::vector<std::string> command;
        std::string path, folder;
        void fields(auto& io) { io(command, path, folder); }
    };
    explicit Program(Found found)
        : command_(std::move(found.command)),
          path_(std::move(found.path)),
          folder_(std::move(found.folder)) {}
    Found found() const { return {command_, path_, folder_}; }

    /// Returns the folder to run the program in, or "" for the current one.
    const std::string& folder() const { return folder_; }
    const std::string& path() const { return path_; }
    const std::vector<std::string>& command() const { return command_; }
    [[noreturn]] void throw_exec_error(int code) const;

    /// Replaces this process with the program, leaving descriptors and signals as they are.
    [[noreturn]] void exec(const os::Environment& environment) const;

private:
    std::vector<std::string> command_;
    std::string path_, folder_;
};

/// The arrays that execve() takes, built in advance. `program` must outlive this object.
class ExecImage {
public:
    ExecImage(const Program& program, const os::Environment& environment);
    ExecImage(const ExecImage&) = delete;
    ExecImage& operator=(const ExecImage&) = delete;

    /// Executes the program, and is async-signal-safe. Returns only on failure, with the errno value. A text
    /// file without "#!" is run by sh, as execvp() would do.
    int exec() noexcept;

private:
    const char *path_, *folder_;
    std::vector<const char*> arguments_;
    std::string text_;
    std::vector<char*> variables_;
};

bool is_on_path(const std::string& name, const os::Environment& environment);

/// Returns the path of this process's executable.
std::string own_program();
/// Returns the path of an entry of libexec/rankrun, for a list such as LD_PRELOAD. Throws Error, which names
/// `option`, if it is missing or cannot stand in such a list.
std::string own_library_file(const char* option, const char* name);
/// Returns the path of another of rankrun's programs, which is in the same folder as this one.
inline std::string own_program_beside(const std::string& name) {
    const std::string own = own_program();
    return own.substr(0, own.rfind('/') + 1) + name;
}

}  // namespace rankrun::launcher
