#include "hub/report.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "os/system_error.hpp"
#include "os/text.hpp"
#include "output/messages.hpp"

namespace rankrun::launcher {
namespace {

constexpr int kReportVersion = 1;

// Opening /dev/stdout again would give a second position in a redirected file, and the two would overwrite.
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

bool holds_something_else(const std::string& path) {
    struct stat file {};
    return ::stat(path.c_str(), &file) == 0 && S_ISREG(file.st_mode) && file.st_size > 0 &&
           !os::read_text(path).starts_with(R"({"event":)");
}

}  // namespace

void Report::open(const std::string& path) {
    path_ = path;
    const int standard = standard_descriptor_for(path);
    if (standard < 0 && holds_something_else(path)) {
        throw Error("--report would overwrite " + path +
                    ", which is not a report; name another file, or remove that one");
    }
    // Without O_NONBLOCK, a FIFO that nobody reads would hold the launcher for ever.
    file_.reset(standard >= 0
                    ? ::fcntl(standard, F_DUPFD_CLOEXEC, 0)
                    : ::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0666));
    if (!file_) throw os::SystemError("cannot write the report to " + path);
}

void Report::write(const char* event, Fields fields) {
    if (!file_) return;
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    const auto microseconds = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
    nlohmann::ordered_json line{{"event", event}, {"time", static_cast<double>(microseconds) / 1e6}};
    if (std::exchange(first_, false)) line["version"] = kReportVersion;
    for (const auto& field : fields)
        std::visit([&](const auto& value) { line[field.first] = value; }, field.second);

    const std::string text = line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
    if (const int code = write_fully(file_.get(), text, std::chrono::seconds(5)); code != 0) {
        error_ = os::SystemError("cannot write the report to " + path_, code).what();
        file_.reset();
    }
}

}  // namespace rankrun::launcher
