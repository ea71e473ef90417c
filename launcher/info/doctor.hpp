// `rankrun-info doctor`, which checks why a job would not start on this machine, and suggests fixes.
#pragma once

#include <string>
#include <vector>

namespace rankrun::info {

struct Finding {
    /// A note limits what jobs can do. A problem keeps them from running.
    enum class Status { ok, note, problem };
    std::string check;
    Status status = Status::ok;
    std::string found, fix;
};

struct DoctorReport {
    std::vector<Finding> findings;

    static DoctorReport gather();
    bool healthy() const;
};

std::string as_text(const DoctorReport& report);
std::string as_json(const DoctorReport& report);

}  // namespace rankrun::info
