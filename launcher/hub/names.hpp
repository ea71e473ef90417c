// The names that an attempt's ranks publish, and the lookups that wait for them. It does no I/O, and is given
// the time.
#pragma once

#include <functional>
#include <map>

#include "job/questions.hpp"

namespace rankrun::launcher {

/// Of all names and waiting lookups together.
constexpr std::size_t kMaxNameBytes = std::size_t{64} << 20;

/// Whom an answer goes to.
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

    /// A rank has ended, or with kEveryRank a job.
    void forget(ProcId ended);
    void clear();
    void tick(Time now);
    std::optional<Time> deadline() const;

private:
    struct Entry {
        Name name;
        Publish::Lifetime lifetime;
    };
    using Entries = std::multimap<std::pair<std::string, std::string>, Entry>;  // by scope and key
    using Waiting = std::multimap<Time, std::pair<Asker, Lookup>>;              // by deadline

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
