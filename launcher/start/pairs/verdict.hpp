// What --each-pair concludes, in words.
#pragma once

#include "job/record.hpp"
#include "start/pairs/judge.hpp"

namespace rankrun::launcher {

struct PairsVerdict {
    int code = 0;
    Record record;  ///< pairs_ended
};

/// For a judge that has asked for all of its retests.
PairsVerdict verdict_of(const PairJudge& judge, const std::vector<std::string>& hosts);

}  // namespace rankrun::launcher
