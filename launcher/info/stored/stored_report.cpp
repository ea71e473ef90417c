#include "info/stored/stored_report.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <array>
#include <ctime>
#include <fstream>

#include "info/stored/canvas.hpp"
#include "info/stored/pictures.hpp"
#include "io/console.hpp"
#include "job/wording.hpp"
#include "os/system_error.hpp"
#include "os/text.hpp"

namespace rankrun::info {
namespace {

using launcher::History;

constexpr std::size_t kLongestReportLine = std::size_t{16} << 20, kLargestReport = std::size_t{1} << 30;
// A job's own output may come before the first event. This limits how much of it is skipped.
constexpr std::size_t kLongestPreamble = std::size_t{1} << 20;

History read_history(const std::string& path) {
    std::ifstream file(path, std::ios::binary);
    if (!file) throw os::SystemError("cannot read " + path);
    History history;
    long skipped = 0;
    std::size_t total = 0;
    std::string buffer(kLongestReportLine, '\0');
    while (file.getline(buffer.data(), kLongestReportLine) && (total += file.gcount()) <= kLargestReport) {
        const std::string_view line = buffer.c_str();
        if (line.find_first_not_of(" \t\r") != std::string_view::npos && !history.read_line(line)) ++skipped;
        if (history.start == 0 && total > kLongestPreamble) break;
    }
    if (file.bad()) throw os::SystemError("cannot read " + path);
    if (!file.eof() && history.start != 0)
        throw Error(path + " is larger than a report can be: 1 GiB, in lines of up to 16 MiB");
    if (history.start == 0)
        throw Error(path + " is no report; rankrun --report FILE writes one, as JSON Lines in UTF-8");
    if (skipped > 0)
        std::fputs(
            fmt::format("rankrun-info: left out {} that held no event\n", launcher::counted(skipped, "line"))
                .c_str(),
            stderr);
    return history;
}

std::string date_text(double unix_seconds) {
    const auto seconds = static_cast<std::time_t>(unix_seconds);
    std::tm parts{};
    std::array<char, 64> text{};
    if (::localtime_r(&seconds, &parts) != nullptr)
        std::strftime(text.data(), text.size(), "%F %T %Z", &parts);
    return text.data();
}

std::string heading_of(const History& history) {
    std::string text;
    const auto add = [&text](const char* label, const std::string& value) {
        if (!value.empty()) text += fmt::format("{:10}{}\n", label, value);
    };
    add("command", history.command);
    add("options", history.options);
    add("defaults", history.default_options);
    add("folder", history.cwd);
    add("job",
        history.job_id + (history.slurm_job_id.empty() ? "" : ", in Slurm job " + history.slurm_job_id));
    add("versions", history.versions);
    add("started", date_text(history.start));
    add("ended", ending_text(history));
    return text;
}

std::string events_of(const History& history) {
    constexpr std::size_t kMaxShown = 50;
    std::set<std::pair<double, std::string>> events;
    std::set<std::string> failures;  // the ranks of a lost node share one failure, which is shown once
    for (const History::Run& run : history.runs) {
        if (!run.failure.empty() && failures.insert(fmt::format("{} {}", run.attempt, run.failure)).second)
            events.emplace(*run.end, run.failure.substr(run.failure.find(':') + 2));
    }
    for (const History::Moment& moment : history.moments)
        events.emplace(moment.time, moment.label + (moment.detail.empty() ? "" : ": " + moment.detail));
    std::string text;
    std::size_t shown = 0;
    for (const auto& [time, words] : events) {
        if (++shown > kMaxShown) return text + fmt::format("and {} more\n", events.size() - kMaxShown);
        text += fmt::format("{}{:8.2f} s  {}\n", shown == 1 ? "\n" : "", time - history.start, words);
    }
    return text;
}

bool is_own_picture(const std::string& text) {
    const std::string first_line = text.substr(0, text.find('\n'));
    return first_line.starts_with("<svg ") && first_line.ends_with(kPictureStyle);
}

void write_picture(const std::string& path, const std::string& picture) {
    struct stat existing {};
    if (::stat(path.c_str(), &existing) == 0 && S_ISREG(existing.st_mode) && existing.st_size > 0 &&
        !is_own_picture(os::read_text(path)))
        throw Error("--svg would overwrite " + path +
                    ", which is not a picture of rankrun's; name another file, or remove that one");
    std::ofstream file(path, std::ios::binary);
    if (!(file << picture << std::flush)) throw os::SystemError("cannot write to " + path);
}

}  // namespace

void show_report(const std::string& path, const std::string& svg) {
    const History history = read_history(path);
    const bool compares = !history.hosts.empty();
    const auto draw = !compares ? timeline : history.of_nodes ? bar_chart : heat_map;
    if (!svg.empty()) write_picture(svg, draw(history));
    const std::string table = compares               ? comparison_table(history)
                              : history.runs.empty() ? "No rank started.\n"
                                                     : ranks_table(history);
    launcher::print(heading_of(history) + '\n' + table + events_of(history));
}

}  // namespace rankrun::info
