// Merges the text of many ranks into one stream without tearing lines. This class does no I/O and has no
// timers.
//
// A prompt or a progress bar has to be shown before its line ends. The rank that wrote it then owns the
// unfinished line. Other ranks' lines wait until the owner ends the line, until too much text is waiting, or
// until release() is called.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "job/proc_id.hpp"

namespace rankrun::launcher {

class LineMerger {
public:
    struct Source {
        int rank = -1;  ///< -1 is rankrun itself
        int stream = 0, job = 0;
        std::optional<std::string> tag;  ///< replaces the default tag
        std::string stamp;               ///< goes before the tag
        ProcId id() const { return {job, rank}; }
        bool operator==(const Source& other) const { return id() == other.id() && stream == other.stream; }
    };

    /// Without tags, the ranks' bytes pass through unchanged. With tags, an interrupted line is ended, and
    /// later resumed on a new line.
    LineMerger(bool tagged, std::function<void(std::string_view)> emit);

    /// Shows whole lines, or queues them if another rank owns the unfinished line. `text` must end with a
    /// newline.
    void lines(const Source& source, std::string_view text);
    /// Shows the start or the middle of a line at once. `source` becomes the owner of the unfinished line,
    /// even if another rank owned it.
    void fragment(const Source& source, std::string_view text);
    /// Shows rankrun's own messages at once, starting on a fresh line. `text` consists of whole lines.
    void announce(std::string_view text);
    /// Ends the ownership of the unfinished line, and shows the lines that were waiting.
    void release();

    bool may_write(const Source& source) const { return !line_owner_ || *line_owner_ == source.id(); }
    bool continues(const Source& source) const { return unfinished_ == source; }
    bool lines_wait() const { return !waiting_.empty(); }

private:
    void show(const Source& source, std::string_view text);
    void end_unfinished_line();

    /// `returned_` is set if the unfinished line ends with a carriage return.
    bool tagged_, returned_ = false;
    std::function<void(std::string_view)> emit_;
    std::optional<Source> unfinished_;  // the source of the last text, if that did not end with a newline
    std::optional<ProcId> line_owner_;
    std::string waiting_, scratch_;
};

}  // namespace rankrun::launcher
