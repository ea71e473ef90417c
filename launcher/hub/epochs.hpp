// Who is in each epoch, and the votes within one: the launcher's half of wire/control.hpp. It does no I/O;
// each call returns what every rank is to be told.
//
//     epoch n --a failure, or a Join--> revoked --every member has joined--> epoch n + 1
//
// While it is revoked, a further failure only changes who is waited for, and votes are not counted.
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

    /// The ranks are dead. If `replaced`, new processes will join under their numbers. Call settle()
    /// afterwards.
    News fail(const std::vector<int>& ranks, bool replaced);
    News join(int rank, const control::Join& join);
    void vote(int rank, const control::Vote& vote);
    void leave(int rank);
    /// The rank opens a communicator, perhaps after closing another.
    void enter(int rank);
    /// The next Epoch or Verdict, if nobody is waited for any more.
    News settle();

    bool revoked() const { return revoked_; }
    bool anyone_left() const { return anyone_left_; }
    /// The members whose Join is missing.
    std::vector<int> awaited() const;
    /// Replacements that have nobody to join, since the others have all left.
    int stranded() const;

private:
    struct Member {
        std::uint32_t incarnation = 0;
        bool newcomer = false;
        std::optional<std::string> card;
        std::optional<bool> vote;
    };
    control::Revoke revoke();

    std::map<int, Member> members_;
    std::map<int, Member> left_;  // in this epoch
    std::vector<int> failed_;     // in this epoch, ascending
    std::uint32_t epoch_ = 0;
    bool revoked_ = false, anyone_left_ = false;
    int last_missing_ = 0;  // the rank that settle() last found missing
};

}  // namespace rankrun::launcher
