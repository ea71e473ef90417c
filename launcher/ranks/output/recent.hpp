// What each rank wrote last, and when; and all that it writes, for those who follow it.
#pragma once

#include <functional>
#include <map>

#include "job/queries.hpp"

namespace rankrun::launcher {

class RecentOutput {
public:
    struct Entry {
        Time written;  ///< or when the rank was started
        std::string text;
    };
    using Follower = std::function<void(ProcId, int stream, std::string_view bytes)>;

    /// For a rank's next process.
    void begin(ProcId id) { entries_[id].written = latest_ = Clock::now(); }
    void note(ProcId id, int stream, std::string_view bytes);
    void forget(int job);
    /// Empty for nobody.
    void set_follower(Follower follower) { follower_ = std::move(follower); }

    const std::map<ProcId, Entry>& entries() const { return entries_; }
    Time latest() const { return latest_; }
    /// Without a first line that has lost its start.
    static std::string whole_lines(const Entry& entry);

private:
    std::map<ProcId, Entry> entries_;
    Time latest_;
    Follower follower_;
};

/// Adds `bytes` to `tail`, of which only the last few kilobytes are kept.
void keep_tail(std::string& tail, std::string_view bytes);

}  // namespace rankrun::launcher
