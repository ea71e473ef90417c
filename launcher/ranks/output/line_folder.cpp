#include "ranks/output/line_folder.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "job/rank_list.hpp"
#include "job/wording.hpp"
#include "os/environment.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kMostHeld = std::size_t{8} << 20, kBytesPerWriter = 64;
constexpr std::size_t kStampSize = std::string_view("2000-01-01 00:00:00.000 ").size();

}  // namespace

void LineFolder::take(std::string_view bytes) {
    while (!bytes.empty()) {
        const std::string_view line = bytes.substr(0, std::min(bytes.find('\n'), bytes.size() - 1) + 1);
        bytes.remove_prefix(line.size());
        const bool is_held = !is_mid_line_ && line.ends_with('\n') && hold(line);
        if (!is_held || size_ > kMostHeld) flush();
        if (!is_held) emit_(line);
        is_mid_line_ = !line.ends_with('\n');
    }
}

bool LineFolder::hold(std::string_view line) {
    const std::size_t open = line.starts_with('[') ? 0 : kStampSize, close = line.find("] ", open);
    // A progress bar has a tag after each carriage return.
    if (close == std::string_view::npos || line[open] != '[' || line.find('\r') < line.size() - 2)
        return false;
    std::string_view tag = line.substr(open + 1, close - open - 1);
    int job = 0;
    if (const std::size_t colon = tag.find(':'); colon != std::string_view::npos) {
        job = static_cast<int>(os::parse_integer(tag.substr(0, colon)).value_or(0));
        if (job <= 0) return false;
        tag.remove_prefix(colon + 1);
    }
    RankList ranks;
    try {
        ranks = RankList::parse("", tag);
    } catch (const Error&) {
        return false;
    }
    auto& [key, copies] = *copies_.try_emplace({job, std::string(line.substr(close + 2))}).first;
    if (copies.lines.empty()) size_ += line.size();
    for (const RankList::Range& range : ranks.ranges) {
        for (int rank = range.first; rank <= range.last; ++rank) {
            const std::size_t copy = copies.written[rank]++;
            if (copy == copies.lines.size()) {
                copies.lines.push_back(lines_.size());
                lines_.push_back({std::string(line.substr(0, open)), &key});
            }
            ++lines_[copies.lines[copy]].writers;
            queues_[{job, rank}].push_back(copies.lines[copy]);
            size_ += kBytesPerWriter;
        }
    }
    return !ranks.ranges.empty();
}

// A line waits until it is due for all its writers. Only if ranks have written lines in different orders must
// one be emitted for some of them first.
void LineFolder::flush() {
    std::set<std::size_t> complete, partial;
    const auto advance = [&](ProcId id) {
        std::deque<std::size_t>& queue = queues_[id];
        if (queue.empty()) return;
        Line& line = lines_[queue.front()];
        line.due.push_back(id.rank);
        (line.due.size() == line.writers ? complete : partial).insert(queue.front());
        queue.pop_front();
    };
    for (const auto& [id, queue] : queues_) advance(id);
    std::string text;
    while (!complete.empty() || !partial.empty()) {
        const std::size_t index = *(complete.empty() ? partial : complete).begin();
        complete.erase(index);
        partial.erase(index);
        Line& line = lines_[index];
        const auto& [job, content] = *line.job_and_text;
        std::vector<int> ranks = std::exchange(line.due, {});
        line.writers -= ranks.size();
        std::ranges::sort(ranks);
        text.append(line.stamp).append(job > 0 ? '[' + std::to_string(job) + ':' : "[");
        text.append(ranges_text(ranks)).append("] ").append(content);
        for (const int rank : ranks) advance({job, rank});
    }
    lines_.clear();
    copies_.clear();
    queues_.clear();
    size_ = 0;
    if (!text.empty()) emit_(text);
}

}  // namespace rankrun::launcher
