// Tracks which ranks are members of each epoch, and counts the votes within an epoch. This is the launcher's
// side of the protocol in wire/control.hpp. The class does no I/O: a call returns the message, if any, that
// must be sent to every rank.
//
//     epoch n  --a rank fails, or sends Join-->  revoked
//     revoked  --every member has joined------>  epoch n + 1
//
// While an epoch is revoked, votes are not counted, and a further failure only changes which ranks are waited
// for.
#pragma once

#include <map>
#include <optional>

#include "wire/control.hpp"

namespace rankrun::launcher {

class Epochs {
public:
    using News = std::optional<control::ToRank>;

    Epochs() = default;
    explicit Epochs(int ranks);

    /// Records that these ranks have died. If `replaced` is true, new processes will join with the same rank
    /// numbers. Call settle() afterwards.
    News fail(const std::vector<int>& ranks, bool replaced);
    News join(int rank, const control::Join& join);
    void vote(int rank, const control::Vote& vote);
    void leave(int rank);
    /// Records that the rank has opened a communicator, possibly after closing an earlier one.
    void enter(int rank);
    /// Returns the next Epoch once all members have joined, or a Verdict once all have voted.
    News settle();

    bool revoked() const { return revoked_; }
    bool anyone_left() const { return anyone_left_; }
    /// Returns the members that have not yet sent their Join for a revoked epoch.
    std::vector<int> awaited() const;
    /// Returns how many replacement ranks have nobody to join, because all other members have left.
    int stranded() const;

private:
    struct Member {
        std::uint32_t incarnation = 0;
        bool newcomer = false;
        std::optional<std::string> address;
        std::optional<bool> vote;
    };
    control::Revoke revoke();

    std::map<int, Member> members_;
    std::map<int, Member> left_;  // the members that left during this epoch
    std::vector<int> failed_;     // the ranks that failed during this epoch, in ascending order
    std::uint32_t epoch_ = 0;
    bool revoked_ = false, anyone_left_ = false;
    int last_missing_ = 0;  // the rank that settle() last found missing
};

}  // namespace rankrun::launcher
