// Runs NVML in a helper process, so that a call which never returns costs only that process. The helper is
// this same program, started with kNvmlHelperFlag. It is started at the first question, and so not at all on
// a machine without NVIDIA's driver.
#pragma once

#include <functional>
#include <rankrun/placement/host.hpp>

#include "job/time.hpp"
#include "os/environment.hpp"
#include "ranks/helper_process.hpp"

namespace rankrun::launcher {

constexpr const char* kNvmlHelperFlag = "--nvml-helper";

class NvmlProcess : public placement::NvmlHelper {
public:
    /// Throws Error if RANKRUN_NVML_TIMEOUT is malformed.
    NvmlProcess();
    ~NvmlProcess() override { end(); }

    Reply ask(std::string_view question) override;
    void close() override { end(); }
    std::chrono::milliseconds limit() const override { return limit_; }

    /// Is called ten times a second while a question is unanswered, with the time since it was asked. It may
    /// throw.
    std::function<void(Duration)> while_waiting;

private:
    void start();
    void end();
    bool await_answer();

    os::Environment environment_ = os::Environment::current();
    Duration limit_ = std::chrono::seconds(20);
    HelperProcess helper_;
};

/// Discovers this host, with NVML in a helper process.
placement::Host discover_host(placement::Discovery wanted = {});

/// The helper's main function.
int run_nvml_helper();

}  // namespace rankrun::launcher
