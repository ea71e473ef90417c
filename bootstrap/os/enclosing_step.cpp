#include "os/enclosing_step.hpp"

#include <unistd.h>

#include "os/text.hpp"

namespace rankrun::os {
namespace {

// Returns the text after the last `mark`, up to the first character that is in `ends`.
std::string_view text_after(std::string_view text, std::string_view mark, std::string_view ends) {
    const auto at = text.rfind(mark);
    if (at == std::string_view::npos) return {};
    text.remove_prefix(at + mark.size());
    return text.substr(0, text.find_first_of(ends));
}

std::optional<EnclosingStep> step_from(std::string_view job, std::string_view step) {
    const auto number = parse_integer(job);
    if (!number || step.empty()) return std::nullopt;
    return EnclosingStep{*number, std::string(step)};
}

}  // namespace

std::optional<EnclosingStep> EnclosingStep::find() {
    constexpr int kMostAncestors = 64;
    long long pid = ::getppid();
    for (int depth = 0; pid > 0 && depth < kMostAncestors; ++depth) {
        const std::string folder = "/proc/" + std::to_string(pid);
        const std::string status = read_text(folder + "/status");
        if (status.starts_with("Name:\tslurmstepd")) return from_title(read_text(folder + "/cmdline"));
        pid = parse_integer(text_after(status, "\nPPid:\t", "\n")).value_or(0);
    }
    return from_cgroups(read_text("/proc/self/cgroup"));
}

std::optional<EnclosingStep> EnclosingStep::from_title(std::string_view title) {
    const std::string_view name = text_after(title, "slurmstepd: [", "] ");
    return step_from(name.substr(0, name.find('.')), text_after(name, ".", ""));
}

std::optional<EnclosingStep> EnclosingStep::from_cgroups(std::string_view cgroups) {
    return step_from(text_after(cgroups, "/job_", "/\n"), text_after(cgroups, "/step_", "/\n"));
}

bool EnclosingStep::is_in_job(const Environment& environment) const {
    // The tasks of a heterogeneous job are given the id of its first component. The other components have
    // higher ids.
    const auto named = environment.number("SLURM_JOB_ID");
    return job == named || (named && job > named && environment.number("SLURM_HET_SIZE") > 1);
}

bool EnclosingStep::is_named_by(const Environment& environment) const {
    return is_in_job(environment) && step != "batch" && step != "extern";
}

}  // namespace rankrun::os
