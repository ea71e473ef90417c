// A list of ranks as users type it, such as "0,4-7".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "job/proc_id.hpp"

namespace rankrun::launcher {

struct RankList {
    struct Range {
        int first = 0, last = 0;
        void fields(auto& io) { io(first, last); }
    };
    std::vector<Range> ranges;  ///< empty means every rank, including those of spawned jobs

    /// Throws an Error that names `option` if `text` is not a list of ranks.
    static RankList parse(std::string_view option, std::string_view text);
    bool has(ProcId id) const;
    /// Throws Error if the list names a rank that a job of `size` ranks does not have.
    void check(std::string_view option, int size) const;
    void fields(auto& io) { io(ranges); }
};

}  // namespace rankrun::launcher
