#include "start/slurm/step_output.hpp"

#include <fcntl.h>

#include "io/limits.hpp"

namespace rankrun::launcher {
namespace {

constexpr int kSrunItself = -2;

// Returns a line's label: "12" for "12: text", or "P1 12" in a step of several parts. srun's own messages
// have an empty label.
std::string_view label_of(std::string_view line) {
    const std::size_t end = line.find_first_not_of("P 0123456789");
    return end != std::string_view::npos && line.substr(end).starts_with(": ") ? line.substr(0, end) : "";
}

}  // namespace

std::array<os::UniqueFd, 2> StepOutput::open() {
    std::array<os::UniqueFd, 2> ends;
    for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
        Source& source = sources_.emplace_back();
        source.stream = stream;
        std::tie(source.pipe, ends.at(static_cast<std::size_t>(stream - STDOUT_FILENO))) =
            make_watched_pipe();
        ::fcntl(source.pipe.get(), F_SETPIPE_SZ, static_cast<int>(buffer_.size()));
        source.readable.emplace(loop_, source.pipe.get(), Watch::For::reading, [this, &source] {
            read_some(source);
            if (!drops_ && lines_.is_full()) set_reading(false);
        });
    }
    set_reading(true);
    return ends;
}

void StepOutput::set_reading(bool reads) {
    for (Source& source : sources_) source.readable->set_active(reads && source.pipe);
    if (!reads) look_again_.start(std::chrono::milliseconds(2));
}

bool StepOutput::read_some(Source& source) {
    const ssize_t count = ::read(source.pipe.get(), buffer_.data(), buffer_.size());
    if (count == 0) {
        source.readable->stop();
        source.pipe.reset();
    }
    if (count <= 0 || drops_) return count > 0;
    source.unfinished.append(buffer_.data(), static_cast<std::size_t>(count));
    const std::size_t whole = source.unfinished.rfind('\n') + 1;
    take_lines(source, std::string_view(source.unfinished).substr(0, whole));
    source.unfinished.erase(0, whole);
    return true;
}

// Decodes whole lines from srun. Each launcher's output is passed on in one piece, and srun's own messages
// last.
void StepOutput::take_lines(Source& source, std::string_view lines) {
    std::map<int, std::string> decoded;
    std::string as_message;
    while (!lines.empty()) {
        const std::string_view line = lines.substr(0, lines.find('\n'));
        lines.remove_prefix(line.size() + 1);
        const std::string_view label = label_of(line);
        if (label.empty()) {
            as_message.append(line).append(1, '\n');
            continue;
        }
        const int launcher = launcher_labelled(label);
        source.readers[launcher].take(line.substr(label.size() + 2), decoded[launcher]);
    }
    for (const auto& [launcher, bytes] : decoded) lines_.take(launcher, source.stream, bytes);
    lines_.take(kSrunItself, source.stream, as_message);
}

int StepOutput::launcher_labelled(std::string_view label) {
    const auto found = launchers_.find(label);
    if (found != launchers_.end()) return found->second;
    return launchers_.emplace(label, static_cast<int>(launchers_.size())).first->second;
}

void StepOutput::limit_patience(Duration patience) {
    if (reader_check_.active()) return;
    patience_ = patience;
    seen_progress_ = forwarder_.progress();
    reader_check_.start(patience);
}

void StepOutput::check_reader() {
    drops_ |= look_again_.active() && forwarder_.progress() == seen_progress_;
    if (!drops_) limit_patience(patience_);
}

void StepOutput::drain() {
    for (Source& source : sources_) {
        while (source.pipe && read_some(source)) {
        }
        if (!source.unfinished.empty() && !drops_) take_lines(source, source.unfinished + '\n');
    }
    lines_.flush();
}

}  // namespace rankrun::launcher
