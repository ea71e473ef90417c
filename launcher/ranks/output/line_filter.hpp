// Copies the lines of a stream that contain certain words to a file, which several ranks may share.
#pragma once

#include <string>
#include <vector>

#include "io/writer.hpp"

namespace rankrun::launcher {

class LineFilter {
public:
    LineFilter(std::vector<std::string> words, std::string tag, Writer& file)
        : words_(std::move(words)), tag_(std::move(tag)), file_(&file) {}

    void take(std::string_view bytes);
    void end_line();
    bool is_full() const { return file_->full(); }

private:
    std::vector<std::string> words_;
    std::string tag_, line_;
    Writer* file_;
};

}  // namespace rankrun::launcher
