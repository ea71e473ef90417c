#include "agent/report.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <chrono>
#include <nlohmann/json.hpp>

#include "inspect/groups_json.hpp"
#include "os/system_error.hpp"
#include "os/text.hpp"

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

struct Destination {
    int standard = -1;
    os::UniqueFd file;
};

Destination open_destination(const std::string& path, const std::string& failure) {
    if (const int standard = standard_descriptor_for(path); standard >= 0) return {standard};
    if (holds_something_else(path)) {
        throw Error("--report would overwrite " + path +
                    ", which is not a report; name another file, or remove that one");
    }
    // Without O_NONBLOCK, a FIFO that nobody reads would hold the job for ever.
    os::UniqueFd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NONBLOCK, 0666));
    if (!file) throw os::SystemError(failure);
    return {.file = std::move(file)};
}

}  // namespace

void Report::open(const std::string& path, Callback then) {
    failure_ = "cannot write the report to " + path;
    opening_ = true;
    const auto found = std::make_shared<Destination>();
    loop_.in_background([this, path, found] { *found = open_destination(path, failure_); },
                        [this, found, then = std::move(then)](bool succeeded) {
                            opening_ = false;
                            if (!succeeded) return;
                            if (found->standard >= 0) sink_ = &output_.sink_for(found->standard);
                            writer_ = sink_ != nullptr ? &sink_->writer()
                                                       : &output_.adopt(std::move(found->file), failure_);
                            if (!early_.empty()) emit(std::exchange(early_, {}));
                            then();
                        });
}

void Report::write(const Record& record) {
    if (!opening_ && writer_ == nullptr) return;
    const auto now = std::chrono::system_clock::now().time_since_epoch();
    const auto microseconds = std::chrono::duration_cast<std::chrono::microseconds>(now).count();
    nlohmann::ordered_json line{{"event", record.event}, {"time", static_cast<double>(microseconds) / 1e6}};
    if (std::exchange(first_, false)) line["version"] = kReportVersion;
    for (const auto& field : record.values)
        std::visit([&](const auto& value) { line[field.first] = value; }, field.second);

    const std::string text = line.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) + '\n';
    opening_ ? void(early_ += text) : emit(text);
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

}  // namespace rankrun::launcher
