// The form of a report's lines, and the file that they may go to.
#pragma once

#include "job/record.hpp"
#include "job/spec.hpp"
#include "os/environment.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::launcher {

/// With the time, and a newline.
std::string report_line(const Record& record, bool first);

/// What the first line says of where and how a job was started.
Record::Values circumstances(const JobSpec& spec, const os::Environment& inherited,
                             const std::string& driver);

struct ReportFile {
    int standard = -1;  ///< if the path leads to where stdout or stderr goes
    os::UniqueFd file;  ///< otherwise

    /// May block. It replaces only the report of a job that is over, or adds to that if it `continues`.
    /// For any other file it throws.
    static ReportFile open(const std::string& path, const std::string& job_id, bool continues);
    static std::string failure(const std::string& path) { return "cannot write the report to " + path; }
};

/// The --report, with its placeholders filled under --expand.
std::string report_path(const JobSpec& spec, const std::string& job_id, int ranks);

}  // namespace rankrun::launcher
