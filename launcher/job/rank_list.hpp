// Ranks as users name them: 0,4-7.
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
    std::vector<Range> ranges;  ///< none for every rank, of spawned jobs too

    /// Errors name `option`.
    static RankList parse(std::string_view option, std::string_view text);
    bool has(ProcId id) const;
    /// Throws if it names a rank that a job of that size lacks.
    void check(std::string_view option, int size) const;
    void fields(auto& io) { io(ranges); }
};

}  // namespace rankrun::launcher
