#include "job/queries.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <map>
#include <tuple>

#include "job/wording.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

template <class T>
void move_to_end(std::vector<T>& all, std::vector<T>& more) {
    all.insert(all.end(), std::make_move_iterator(more.begin()), std::make_move_iterator(more.end()));
}

std::vector<StackGroup> merged(std::vector<StackGroup> groups) {
    std::map<std::tuple<int, std::string, std::vector<std::string>, bool>, StackGroup> by_place;
    for (StackGroup& group : groups) {
        if (group.ranks.empty()) continue;
        const auto [entry, fresh] =
            by_place.try_emplace({group.ranks[0].job, group.thread, group.frames, group.moving}, group);
        if (fresh) continue;
        if (entry->second.host != group.host) entry->second.host.clear();
        move_to_end(entry->second.ranks, group.ranks);
    }
    groups.clear();
    for (auto& [place, group] : by_place) {
        std::sort(group.ranks.begin(), group.ranks.end());
        group.ranks.erase(std::unique(group.ranks.begin(), group.ranks.end()), group.ranks.end());
        groups.push_back(std::move(group));
    }
    return groups;
}

}  // namespace

void QueryResult::add(QueryResult part) {
    move_to_end(ranks, part.ranks);
    move_to_end(groups, part.groups);
    move_to_end(output, part.output);
    move_to_end(signalled, part.signalled);
    move_to_end(notes, part.notes);
    move_to_end(looks, part.looks);
    if (part.nccl) nccl = std::move(part.nccl);
    activity = std::max(activity, part.activity);
}

void QueryResult::arrange() {
    const auto by_rank = [](const auto& a, const auto& b) { return a.id < b.id; };
    std::sort(ranks.begin(), ranks.end(), by_rank);
    std::sort(output.begin(), output.end(), by_rank);
    std::sort(looks.begin(), looks.end(), by_rank);
    std::sort(notes.begin(), notes.end());
    notes.erase(std::unique(notes.begin(), notes.end()), notes.end());

    groups = merged(std::move(groups));
    const auto place = [](const StackGroup& group) {
        return std::tuple(!group.thread.empty(), group.waits, group.ranks.size(), group.moving,
                          group.ranks[0]);
    };
    std::sort(groups.begin(), groups.end(),
              [&](const auto& a, const auto& b) { return place(a) < place(b); });
}

std::string stacks_text(const std::vector<StackGroup>& groups, std::string_view indent) {
    constexpr std::size_t kMaxFrames = 12;
    constexpr int kLibraryFrames = 4;
    std::vector<std::string> names;
    std::size_t width = 0;
    for (const StackGroup& group : groups) {
        names.push_back(ranks_text(group.ranks) + (group.host.empty() ? "" : " (" + group.host + ')') +
                        (group.thread.empty() ? "" : ", " + group.thread));
        width = std::max(width, names.back().size());
    }
    std::string text;
    for (std::size_t i = 0; i < groups.size(); ++i) {
        std::vector<std::string> frames = groups[i].frames;
        // A framework's frames must not crowd out the program's own.
        if (const int own = groups[i].first_own; own > kLibraryFrames + 2 && own < std::ssize(frames))
            frames.insert(frames.erase(frames.begin() + kLibraryFrames, frames.begin() + own - 1), "...");
        if (frames.size() > kMaxFrames) {
            frames.resize(kMaxFrames);
            frames.emplace_back("...");
        }
        text += fmt::format("{}{:{}}   {:10}   {}\n", indent, names[i], width,
                            groups[i].moving ? "moving" : "not moving", os::join(frames, " <- "));
    }
    return text;
}

}  // namespace rankrun::launcher
