// Remembers the end of each rank's output, and when the rank last wrote. It also passes all output on to a
// callback, for clients that follow the output live.
#pragma once

#include <functional>
#include <map>

#include "job/queries.hpp"

namespace rankrun::launcher {

class RecentOutput {
public:
    struct Entry {
        Time written;  ///< the time of the last write, or of the rank's start if it has not written since
        std::string text;
        std::size_t written_bytes = 0;  ///< by the rank's latest process

        /// Returns the text without that of earlier attempts.
        std::string_view latest_text() const {
            return std::string_view(text).substr(text.size() - std::min(text.size(), written_bytes));
        }
    };
    using Follower = std::function<void(ProcId, int stream, std::string_view bytes)>;

    /// Call this when a new process starts for the rank.
    void begin(ProcId id);
    void note(ProcId id, int stream, std::string_view bytes);
    void forget(int job);
    /// Sets the callback that gets all output. An empty function removes it.
    void set_follower(Follower follower) { follower_ = std::move(follower); }

    const std::map<ProcId, Entry>& entries() const { return entries_; }
    Time latest() const { return latest_; }
    /// Returns the entry's text, without the first line if its start has been cut off.
    static std::string whole_lines(const Entry& entry);

private:
    std::map<ProcId, Entry> entries_;
    Time latest_;
    Follower follower_;
};

/// Appends `bytes` to `tail`, and keeps only the last few kilobytes.
void keep_tail(std::string& tail, std::string_view bytes);
/// The same with what a pipe holds now. Returns false at the pipe's end.
bool read_into_tail(int pipe, std::string& tail);

}  // namespace rankrun::launcher
