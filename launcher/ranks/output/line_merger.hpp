// Merges many ranks' text into one stream without tearing lines. It does no I/O and keeps no time.
//
// A prompt or a progress bar has to be shown before its line ends. The rank that showed one then holds the
// floor: other ranks' lines wait until it ends the line, until too much waits, or until release() is called.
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
        std::optional<std::string> tag;  ///< in place of the usual one
        ProcId id() const { return {job, rank}; }
        bool operator==(const Source&) const = default;
    };

    /// Without tags, ranks' bytes pass unchanged. With them, a line that is interrupted is ended and resumed.
    LineMerger(bool tagged, std::function<void(std::string_view)> emit);

    /// `text` ends with a newline.
    void lines(const Source& source, std::string_view text);
    /// Shows the start or the middle of a line now, taking the floor from whoever has it.
    void fragment(const Source& source, std::string_view text);
    /// Shows whole lines of rankrun's own now, starting on a fresh line.
    void announce(std::string_view text);
    /// Lets the waiting lines through.
    void release();

    bool may_write(const Source& source) const { return !line_owner_ || *line_owner_ == source.id(); }
    bool continues(const Source& source) const { return unfinished_ == source; }
    bool lines_wait() const { return !waiting_.empty(); }

private:
    void show(const Source& source, std::string_view text);
    void end_unfinished_line();

    bool tagged_, returned_ = false;  // the unfinished line ends with a carriage return
    std::function<void(std::string_view)> emit_;
    std::optional<Source> unfinished_;  // whose text is last in the stream, if that is not a newline
    std::optional<ProcId> line_owner_;
    std::string waiting_, scratch_;
};

}  // namespace rankrun::launcher
