#include "job/rank_list.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "job/options.hpp"
#include "job/wording.hpp"
#include "os/environment.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {

RankList RankList::parse(std::string_view option, std::string_view text) {
    RankList list;
    const Error wrong(fmt::format("{} takes ranks such as 0,4-7, not '{}'", option, text));
    for (std::string item : os::split(text, ',')) {
        item.erase(0, item.find_first_not_of(' '));
        const std::size_t dash = item.find('-');
        const auto first = os::parse_integer(item.substr(0, dash));
        const auto last = dash == std::string::npos ? first : os::parse_integer(item.substr(dash + 1));
        if (!first || !last || *first > *last || *last >= kMaxRanks) throw Error(wrong);
        list.ranges.push_back({static_cast<int>(*first), static_cast<int>(*last)});
    }
    if (list.ranges.empty()) throw Error(wrong);
    return list;
}

bool RankList::has(ProcId id) const {
    return ranges.empty() || std::ranges::any_of(ranges, [id](const Range& range) {
               return id.job == 0 && range.first <= id.rank && id.rank <= range.last;
           });
}

void RankList::check(std::string_view option, int size) const {
    for (const Range& range : ranges) {
        if (range.last < size) continue;
        throw Error(fmt::format("{} {} names no rank of this job of {}; they count from 0", option,
                                range.last, counted(size, "rank")));
    }
}

}  // namespace rankrun::launcher
