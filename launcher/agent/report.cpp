#include "agent/report.hpp"

#include "inspect/groups_json.hpp"
#include "io/console.hpp"
#include "io/file_claim.hpp"
#include "job/exit_codes.hpp"
#include "job/placeholders.hpp"
#include "link/addresses.hpp"
#include "os/system_error.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "ranks/json_values.hpp"
#include "ranks/program.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <array>
#include <chrono>
#include <cstdio>
#include <filesystem>
#include <fstream>

namespace rankrun::launcher {

void Report::open(const std::string& path, const std::string& job_id, bool continues,
                  std::function<void(bool opened)> then) {
    failure_ = ReportFile::failure(path);
    opening_ = true;
    const auto found = std::make_shared<ReportFile>();
    loop_.in_background(
        [path, job_id, continues, found] { *found = ReportFile::open(path, job_id, continues); },
        [this, found, then = std::move(then)](bool succeeded) {
            opening_ = false;
            if (!succeeded) return then(/*opened=*/false);
            if (found->standard >= 0) sink_ = &output_.sink_for(found->standard);
            writer_ = sink_ != nullptr ? &sink_->writer() : &output_.adopt(std::move(found->file), failure_);
            if (!early_.empty()) emit(std::exchange(early_, {}));
            then(/*opened=*/true);
        });
}

void Report::start_notifying(Notifier::Settings settings) {
    if (settings.command.empty() || notifier_) return;
    try {
        const Program found(settings.command, settings.inherited);
    } catch (const ExitError& error) {
        output_.say(std::string("the --notify command will fail: ") + error.what());
    }
    settings.is_for_agent = true;
    notifier_.emplace(loop_, std::move(settings), [this](const std::string& text) { output_.say(text); });
}

void Report::write(const Record& record) {
    if (!opening_ && writer_ == nullptr && !history_ && !notifier_) return;
    const std::string text = report_line(record, std::exchange(first_, false));
    if (history_) history_->read_line(text);
    if (notifier_) notifier_->notify(record, text);
    if (opening_) {
        early_ += text;
    } else if (writer_ != nullptr) {
        emit(text);
    }
}

void Report::expect_kill(const std::string& signal) {
    if (!notifier_) return;
    const Record record{
        "job_stopping",
        {{"detail", fmt::format("got {} from Slurm, and waits for the ranks to end", signal)}}};
    slow_stop_.emplace(loop_, [this, record] { write(record); }).start(std::chrono::seconds(2));
}

void Report::finish() {
    slow_stop_.reset();
    if (history_ && !history_->runs.empty()) output_.say("summary:\n" + ranks_table(*history_, "    "));
    if (notifier_) notifier_->finish();
}

void Report::emit(const std::string& lines) {
    constexpr std::size_t kLongestBacklog = std::size_t{64} << 20;
    if (writer_->backlog() > kLongestBacklog) {
        writer_ = nullptr;
        loop_.post([this] { throw Error(failure_ + ": 64 MiB of it wait for its reader"); });
    } else if (sink_ != nullptr) {
        sink_->merger().announce(lines);
    } else {
        writer_->write(lines);
    }
}

namespace {

constexpr int kReportVersion = 1;

// Returns the descriptor of stdout or stderr if `path` is the same file, and otherwise -1. Reopening a
// redirected /dev/stdout would give the file a second offset, and the two writers would overwrite each other.
int standard_descriptor_for(const std::string& path) {
    struct stat file {};
    struct stat standard {};
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) {
        if (::stat(path.c_str(), &file) == 0 && ::fstat(fd, &standard) == 0 &&
            file.st_dev == standard.st_dev && file.st_ino == standard.st_ino) {
            return fd;
        }
    }
    return -1;
}

// Whether the file has contents that are not a report. A report begins with
// {"event":"job_started","time":1.5,"version":1, or likewise with another of its events.
bool holds_something_else(const std::string& path) {
    struct stat file {};
    if (::stat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode) || file.st_size == 0) return false;
    std::array<char, 32> event{};
    int length = 0;
    std::sscanf(os::read_text(path).c_str(), R"({"event":"%31[a-z_]","time":%*[0-9.e+],"version":%*[0-9],%n)",
                event.data(), &length);
    return length == 0 ||
           !os::matches(event.data(),
                        {"job_started", "job_restarted", "job_ended", "job_spawned", "pairs_started",
                         "nodes_started", "rank_started", "rank_exited", "rank_failed", "node_dropped",
                         "node_joined", "gpu_failed", "gpu_healed", "stacks"});
}

// Whether the file's last line is incomplete, as happens when its writer is killed.
bool ends_in_mid_line(const std::string& path) {
    if (std::error_code unknown; !std::filesystem::is_regular_file(path, unknown)) return false;
    std::ifstream file(path);
    return file.seekg(-1, std::ios::end) && file.get() != '\n';
}

info::Json json_of(const auto& value) {
    return value;
}

info::Json json_of(const Record::Named& named) {
    info::Json object = info::Json::object();
    for (const auto& [name, value] : named) object[name] = info::or_null(value);
    return object;
}

}  // namespace

std::string report_line(const Record& record, bool first) {
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    const auto microseconds = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
    info::Json line{{"event", record.event}, {"time", static_cast<double>(microseconds) / 1e6}};
    if (first) line["version"] = kReportVersion;
    for (const auto& field : record.values)
        std::visit([&](const auto& value) { line[field.first] = json_of(value); }, field.second);
    return info::json_line(line);
}

Record::Values job_details(const StartOptions& start, const Scheduler& scheduler, const std::string& driver) {
    utsname system{};
    ::uname(&system);
    std::error_code ignored;  // the working folder may have been deleted
    return {{"slurm_job_id", scheduler.job_id.empty() ? Record::Value() : scheduler.job_id},
            {"requeues", scheduler.requeues},
            {"cwd", std::filesystem::current_path(ignored).string()},
            {"options", start.shown_options},
            {"default_options", start.shown_defaults},
            {"versions", Record::Named{{"rankrun", RANKRUN_VERSION},
                                       {"kernel", system.release},
                                       {"driver", driver},
                                       {"slurm", scheduler.version()}}}};
}

ReportFile ReportFile::open(const std::string& path, const std::string& job_id, bool continues) {
    if (const int standard = standard_descriptor_for(path); standard >= 0) return {standard};
    if (holds_something_else(path)) {
        throw Error("--report would overwrite " + path +
                    ", which is not a report; name another file, or remove that one");
    }
    // Without O_NONBLOCK, opening a FIFO that nobody reads would block the job for ever.
    os::UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK, 0666));
    if (!file) throw os::SystemError(failure(path));
    claim_file(file.get(), path, job_id, /*replaced=*/!continues);
    if (continues && ends_in_mid_line(path)) write_fully(file.get(), "\n");
    return {.file = std::move(file)};
}

std::string report_path(const ReportOptions& options, const std::string& job_id, int ranks) {
    if (!options.expands) return options.path;
    return fill_placeholders(options.path, [&](std::string_view name) {
        return name == "job" ? job_id : name == "host" ? host_name() : std::to_string(ranks);
    });
}

}  // namespace rankrun::launcher
