#include "hub/names.hpp"

#include <algorithm>

namespace rankrun::launcher {
namespace {

constexpr std::size_t kNameOverhead = 256;

std::size_t bytes_of(const Name& name) {
    return 2 * name.key.size() + name.value.size() + kNameOverhead;
}

std::size_t bytes_of(const Lookup& lookup) {
    std::size_t bytes = kNameOverhead;
    for (const std::string& key : lookup.keys) bytes += sizeof(std::string) + key.size();
    return bytes;
}

}  // namespace

void Names::ask(const Asker& asker, const Publish& publish, Time /*now*/) {
    const bool may_exist = publish.replaces || publish.lifetime == Publish::Lifetime::first_read;
    std::size_t bytes = bytes_;
    for (const Name& name : publish.names) {
        if (!may_exist && entries_.contains({publish.scope, name.key}))
            return reply_(asker, {.result = Answer::Result::taken});
        bytes += bytes_of(name);
    }
    if (bytes > kMaxNameBytes) return reply_(asker, {.result = Answer::Result::refused});

    bytes_ = bytes;
    for (const Name& name : publish.names) {
        const std::pair key{publish.scope, name.key};
        if (const auto old = entries_.find(key); publish.replaces && old != entries_.end()) erase(old);
        entries_.emplace(key, Entry{{name.key, name.value, asker.rank}, publish.lifetime});
    }
    reply_(asker, {});
    for (auto each = waiting_.begin(); each != waiting_.end();) {
        const auto& [waiter, lookup] = each->second;
        each =
            lookup.scope == publish.scope && answer_if_ready(waiter, lookup) ? erase(each) : std::next(each);
    }
}

void Names::ask(const Asker& asker, const Lookup& lookup, Time now) {
    if (answer_if_ready(asker, lookup)) return;
    if (bytes_ + bytes_of(lookup) > kMaxNameBytes) return reply_(asker, {.result = Answer::Result::refused});
    constexpr Duration kLongest = std::chrono::days(365);
    bytes_ += bytes_of(lookup);
    waiting_.emplace(lookup.limit > Duration() ? now + std::min(lookup.limit, kLongest) : Time::max(),
                     std::pair(asker, lookup));
}

void Names::ask(const Asker& asker, const Unpublish& unpublish, Time /*now*/) {
    const std::size_t erased = erase_where([&](const Entries::value_type& entry) {
        const auto& [scope, key] = entry.first;
        if (scope != unpublish.scope) return false;
        return unpublish.keys.empty() ? entry.second.name.owner == asker.rank
                                      : std::ranges::count(unpublish.keys, key) > 0;
    });
    reply_(asker, {.result = erased > 0 || unpublish.keys.empty() ? Answer::Result::done
                                                                  : Answer::Result::not_found});
}

void Names::forget(ProcId ended) {
    erase_where([ended](const Entries::value_type& entry) {
        const auto& [name, lifetime] = entry.second;
        return lifetime == Publish::Lifetime::job
                   ? ended == ProcId{name.owner.job, kEveryRank}
                   : lifetime == Publish::Lifetime::process && ended == name.owner;
    });
    for (auto each = waiting_.begin(); each != waiting_.end();) {
        const bool own = each->second.first.rank == ended;
        if (own) reply_(each->second.first, {.result = Answer::Result::not_found});
        each = own ? erase(each) : std::next(each);
    }
}

void Names::clear() {
    entries_.clear();
    waiting_.clear();
    bytes_ = 0;
}

void Names::tick(Time now) {
    while (!waiting_.empty() && waiting_.begin()->first <= now) {
        reply_(waiting_.begin()->second.first, {.result = Answer::Result::timed_out});
        erase(waiting_.begin());
    }
}

std::optional<Time> Names::deadline() const {
    if (waiting_.empty() || waiting_.begin()->first == Time::max()) return std::nullopt;
    return waiting_.begin()->first;
}

bool Names::answer_if_ready(const Asker& asker, const Lookup& lookup) {
    const auto present = std::ranges::count_if(lookup.keys, [&](const std::string& key) {
        return entries_.contains({lookup.scope, key});
    });
    if (present < lookup.awaited) return false;
    Answer answer{.result = present > 0 ? Answer::Result::done : Answer::Result::not_found};
    for (const std::string& key : lookup.keys) {
        const auto [oldest, end] = entries_.equal_range({lookup.scope, key});
        if (oldest == end) continue;
        answer.names.push_back(oldest->second.name);
        if (oldest->second.lifetime == Publish::Lifetime::first_read) erase(oldest);
    }
    reply_(asker, std::move(answer));
    return true;
}

std::size_t Names::erase_where(const std::function<bool(const Entries::value_type&)>& unwanted) {
    const std::size_t before = entries_.size();
    for (auto each = entries_.begin(); each != entries_.end();)
        each = unwanted(*each) ? erase(each) : std::next(each);
    return before - entries_.size();
}

Names::Entries::iterator Names::erase(Entries::iterator entry) {
    bytes_ -= bytes_of(entry->second.name);
    return entries_.erase(entry);
}

Names::Waiting::iterator Names::erase(Waiting::iterator waiting) {
    bytes_ -= bytes_of(waiting->second.second);
    return waiting_.erase(waiting);
}

}  // namespace rankrun::launcher
