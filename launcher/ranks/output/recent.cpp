#include "ranks/output/recent.hpp"

#include <unistd.h>
#include <array>

namespace rankrun::launcher {
namespace {

constexpr std::size_t kTailSize = 4096;

}  // namespace

void keep_tail(std::string& tail, std::string_view bytes) {
    bytes.remove_prefix(bytes.size() - std::min(bytes.size(), kTailSize));
    tail.erase(0, tail.size() - std::min(tail.size(), kTailSize - bytes.size()));
    tail += bytes;
}

bool read_into_tail(int pipe, std::string& tail) {
    std::array<char, 65536> buffer;
    const ssize_t count = ::read(pipe, buffer.data(), buffer.size());
    if (count > 0) keep_tail(tail, {buffer.data(), static_cast<std::size_t>(count)});
    return count != 0;
}

void RecentOutput::begin(ProcId id) {
    Entry& entry = entries_[id];
    entry.written = latest_ = Clock::now();
    entry.written_bytes = 0;
}

void RecentOutput::note(ProcId id, int stream, std::string_view bytes) {
    latest_ = Clock::now();
    if (const auto entry = entries_.find(id); entry != entries_.end()) {
        entry->second.written = latest_;
        entry->second.written_bytes += bytes.size();
        keep_tail(entry->second.text, bytes);
    }
    if (follower_) follower_(id, stream, bytes);
}

void RecentOutput::forget(int job) {
    std::erase_if(entries_, [job](const auto& entry) { return entry.first.job == job; });
}

std::string RecentOutput::whole_lines(const Entry& entry) {
    const std::size_t end = entry.text.find('\n');
    return entry.text.size() == kTailSize && end < kTailSize - 1 ? entry.text.substr(end + 1) : entry.text;
}

}  // namespace rankrun::launcher
