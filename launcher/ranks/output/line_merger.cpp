#include "ranks/output/line_merger.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kMaxWaiting = std::size_t{1} << 20;

// Appends `text` with a tag before each line. The tag is repeated after a carriage return, because a progress
// bar would otherwise draw over it. The function is flattened, because a build that optimizes for size would
// make several calls for each line.
[[gnu::flatten]] void append_tagged(std::string& out, const LineMerger::Source& source, std::string_view text,
                                    bool mid_line) {
    std::string tag = "[";
    if (source.job > 0) tag.append(std::to_string(source.job)).append(":");
    tag.append(std::to_string(source.rank)).append("] ");
    if (source.tag) tag = *source.tag;
    tag.insert(0, source.stamp);
    const bool redraws = text.find('\r') != std::string_view::npos;
    while (!text.empty()) {
        std::size_t last = std::min(redraws ? text.find_first_of("\r\n") : text.find('\n'), text.size() - 1);
        if (redraws && text.substr(last).starts_with("\r\n")) ++last;
        const std::string_view line = text.substr(0, last + 1);
        if (!mid_line) out += tag;
        out += line;
        mid_line = false;
        text.remove_prefix(line.size());
    }
}

}  // namespace

LineMerger::LineMerger(bool tagged, std::function<void(std::string_view)> emit)
    : tagged_(tagged), emit_(std::move(emit)) {}

void LineMerger::lines(const Source& source, std::string_view text) {
    if (may_write(source)) {
        show(source, text);
        release();
        return;
    }
    if (tagged_) {
        append_tagged(waiting_, source, text, false);
    } else {
        waiting_ += text;
    }
    if (waiting_.size() > kMaxWaiting) release();
}

void LineMerger::fragment(const Source& source, std::string_view text) {
    if (!may_write(source)) release();
    show(source, text);
    unfinished_ = source;
    line_owner_ = source.id();
    if (text.find('\r') != std::string_view::npos) release();  // a progress bar will be redrawn anyway
}

void LineMerger::announce(std::string_view text) {
    release();
    end_unfinished_line();
    emit_(text);
}

void LineMerger::release() {
    line_owner_.reset();
    if (waiting_.empty()) return;
    if (tagged_) end_unfinished_line();
    emit_(waiting_);
    unfinished_.reset();
    std::string().swap(waiting_);
}

void LineMerger::show(const Source& source, std::string_view text) {
    if (tagged_) {
        if (!continues(source)) end_unfinished_line();
        scratch_.clear();
        append_tagged(scratch_, source, text, continues(source) && (!returned_ || text.starts_with('\n')));
        returned_ = text.ends_with('\r');
        text = scratch_;
    }
    emit_(text);
    unfinished_.reset();
}

void LineMerger::end_unfinished_line() {
    if (unfinished_) emit_("\n");
    unfinished_.reset();
}

}  // namespace rankrun::launcher
