#include "ranks/output/line_filter.hpp"

#include <algorithm>

#include "ranks/output/stream.hpp"

namespace rankrun::launcher {

void LineFilter::take(std::string_view bytes) {
    for (std::size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos;
         bytes.remove_prefix(end + 1)) {
        line_ += bytes.substr(0, end);
        end_line();
    }
    line_ += bytes;
    if (line_.size() > kLongestLine) end_line();
}

void LineFilter::end_line() {
    const auto is_there = [this](const std::string& word) { return line_.find(word) != std::string::npos; };
    if (std::ranges::any_of(words_, is_there)) file_->write(tag_ + line_ + '\n');
    line_.clear();
}

}  // namespace rankrun::launcher
