#include "agent/report.hpp"

#include "agent/report_file.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {

void Report::open(const std::string& path, const std::string& job_id, bool continues, Callback then) {
    failure_ = ReportFile::failure(path);
    opening_ = true;
    const auto found = std::make_shared<ReportFile>();
    loop_.in_background(
        [path, job_id, continues, found] { *found = ReportFile::open(path, job_id, continues); },
        [this, found, then = std::move(then)](bool succeeded) {
            opening_ = false;
            if (!succeeded) return;
            if (found->standard >= 0) sink_ = &output_.sink_for(found->standard);
            writer_ = sink_ != nullptr ? &sink_->writer() : &output_.adopt(std::move(found->file), failure_);
            if (!early_.empty()) emit(std::exchange(early_, {}));
            then();
        });
}

void Report::write(const Record& record) {
    if (!opening_ && writer_ == nullptr && !history_) return;
    const std::string text = report_line(record, std::exchange(first_, false));
    if (history_) history_->read_line(text);
    if (opening_) {
        early_ += text;
    } else if (writer_ != nullptr) {
        emit(text);
    }
}

void Report::show_summary() {
    if (history_ && !history_->runs.empty()) output_.say("summary:\n" + ranks_table(*history_, "    "));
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
