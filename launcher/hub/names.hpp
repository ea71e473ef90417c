// Stores the names that an attempt's ranks publish, and the lookups that are waiting for them. The class does
// no I/O; the caller passes in the time.
#pragma once

#include <functional>
#include <map>

#include "job/questions.hpp"

namespace rankrun::launcher {

/// The limit on the total size of all published names and waiting lookups.
constexpr std::size_t kMaxNameBytes = std::size_t{64} << 20;

/// Identifies a request and the rank that made it, so that the answer can be sent back.
struct Asker {
    int launcher = 0;
    std::uint64_t question = 0;
    ProcId rank;
};

class Names {
public:
    using Reply = std::function<void(const Asker&, Answer)>;
    explicit Names(Reply reply) : reply_(std::move(reply)) {}

    void ask(const Asker& asker, const Publish& publish, Time now);
    void ask(const Asker& asker, const Lookup& lookup, Time now);
    void ask(const Asker& asker, const Unpublish& unpublish, Time now);

    /// Removes the names and lookups that end with this rank. If the rank is kEveryRank, removes the names
    /// that end with its job.
    void forget(ProcId ended);
    void clear();
    void tick(Time now);
    std::optional<Time> deadline() const;

private:
    struct Entry {
        Name name;
        Publish::Lifetime lifetime;
    };
    /// The key is the name's scope and key.
    using Entries = std::multimap<std::pair<std::string, std::string>, Entry>;
    using Waiting = std::multimap<Time, std::pair<Asker, Lookup>>;  // sorted by deadline

    bool answer_if_ready(const Asker& asker, const Lookup& lookup);
    std::size_t erase_where(const std::function<bool(const Entries::value_type&)>& unwanted);
    Entries::iterator erase(Entries::iterator entry);
    Waiting::iterator erase(Waiting::iterator waiting);

    Reply reply_;
    Entries entries_;
    Waiting waiting_;
    std::size_t bytes_ = 0;
};

}  // namespace rankrun::launcher
