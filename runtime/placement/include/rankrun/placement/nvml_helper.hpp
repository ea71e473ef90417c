// Lets a program keep NVML in a helper process. A call to the driver can block for ever on a sick GPU, and
// NVML's library may start threads that take the program's signals.
#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

namespace rankrun::placement {

/// The program's side. It carries questions to an NvmlSession in a process that runs the same binary.
class NvmlHelper {
public:
    struct Reply {
        std::string answer;
        std::string problem;  ///< why there is no answer, as a clause such as "NVML did not answer in 20 s"
    };
    virtual ~NvmlHelper() = default;

    /// Starts the process if none is running. After a problem, the process is gone.
    virtual Reply ask(std::string_view question) = 0;
    /// Ends the process, which closes every GPU.
    virtual void close() = 0;
    /// Returns how long ask() waits.
    virtual std::chrono::milliseconds limit() const = 0;
};

/// The helper's side. It loads NVML at the first question, and opens a GPU when it is first asked about it.
class NvmlSession {
public:
    static constexpr std::size_t longest_message = 32768;

    NvmlSession();
    ~NvmlSession();
    std::string answer(std::string_view question);

private:
    class State;
    std::unique_ptr<State> state_;
};

}  // namespace rankrun::placement
