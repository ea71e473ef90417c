#include "hub/exchange.hpp"

#include <fmt/core.h>
#include <type_traits>
#include <utility>

#include "hub/records.hpp"
#include "hub/spawn_layout.hpp"
#include "job/wording.hpp"
#include "job/world.hpp"

namespace rankrun::launcher {

Exchange::Exchange(const HubOptions& options, LauncherTable& table, HubOutputs& outputs,
                   std::function<void(const Spawned&)> on_spawned)
    : options_(options),
      table_(table),
      outputs_(outputs),
      on_spawned_(std::move(on_spawned)),
      names_([this](const Asker& asker, Answer answer) { reply(asker, std::move(answer)); }) {}

void Exchange::begin(const Launch& first) {
    first_ = first;
    layouts_ = {{0, std::exchange(first_.layout, {})}};
    apps_ = {{0, options_.apps}};
    running_.clear();
    for (const NodeAssignment& node : layouts_[0].nodes) running_[node.launcher] = node.ranks;
    lost_.clear();
    fences_ = Fences(world_size(options_.apps, layouts_[0].ranks));
    names_.clear();
    open_ = true;
}

void Exchange::close() {
    open_ = false;
    for (const auto& [job, pending] : std::exchange(pending_, {})) {
        reply(pending.asker, {.result = Answer::Result::refused});
    }
}

void Exchange::take(int launcher, Fence& share, Time /*now*/) {
    if (auto complete = fences_.add(layouts_, launcher, std::move(share)))
        outputs_.send(std::move(complete->launchers), std::move(complete->fence));
}

void Exchange::take(int launcher, const ModexRequest& request, Time /*now*/) {
    const NodeAssignment* const node = node_of(request.owner);
    if (node != nullptr && !lost_.contains(node->launcher)) return outputs_.send({node->launcher}, request);
    outputs_.send({launcher}, ModexReply{launcher, request.id});
}

void Exchange::take(int /*launcher*/, const ModexReply& reply, Time /*now*/) {
    outputs_.send({reply.asker}, reply);
}

void Exchange::take(int launcher, Question& question, Time now) {
    const Asker asker{launcher, question.id, question.asker};
    std::visit(
        [&]<class Kind>(Kind& request) {
            if constexpr (std::is_same_v<Kind, SpawnJob>) {
                spawn(asker, std::move(request), now);
            } else {
                names_.ask(asker, request, now);
            }
        },
        question.request);
}

void Exchange::take(int launcher, const JobReady& ready, Time /*now*/) {
    const auto entry = pending_.find(ready.job);
    if (entry == pending_.end()) return;
    if (!ready.error.empty())
        return give_up(ready.job, fmt::format("on {}: {}", table_[launcher].host, ready.error));
    entry->second.awaited.erase(launcher);
    if (!entry->second.awaited.empty()) return;
    const Pending pending = std::move(pending_.extract(entry).mapped());
    outputs_.broadcast(StartJob{ready.job});
    reply(pending.asker, {.job = ready.job});
    outputs_.add(record_of(pending.launch, options_));
    on_spawned_({pending.launch.job, pending.launch.layout.ranks});
}

void Exchange::tick(Time now) {
    names_.tick(now);
    while (!pending_.empty() && pending_.begin()->second.deadline <= now) {
        give_up(pending_.begin()->first,
                fmt::format("it was not ready within {} (--startup-timeout); look for a stalled file system",
                            duration_text(options_.timeouts.startup)));
    }
}

std::optional<Time> Exchange::deadline() const {
    if (pending_.empty()) return names_.deadline();
    return earliest({pending_.begin()->second.deadline, names_.deadline()});
}

void Exchange::reassign(const Layout& layout, int spare) {
    layouts_[0] = layout;
    lost_.erase(spare);
    running_[spare] = node_of_launcher(layout, spare).ranks;
}

void Exchange::note_end(int launcher, ProcId rank) {
    --running_[launcher];
    names_.forget(rank);
}

void Exchange::note_loss(int launcher) {
    lost_.insert(launcher);
    for (auto next = pending_.begin(); next != pending_.end();) {
        const auto& [job, pending] = *next++;
        if (node_of_launcher(pending.launch.layout, launcher).ranks > 0)
            give_up(job, fmt::format("launcher {} was lost", launcher));
    }
}

void Exchange::end_job(int job) {
    layouts_.erase(job);
    apps_.erase(job);
    names_.forget({job, kEveryRank});
    outputs_.broadcast(JobOver{job});
}

const NodeAssignment* Exchange::node_of(ProcId rank) const {
    const auto layout = layouts_.find(rank.job);
    return layout == layouts_.end() ? nullptr : node_of_rank(layout->second, rank.rank);
}

std::map<int, std::vector<ProcId>> Exchange::ranks_of(const std::vector<int>& launchers) const {
    std::map<int, std::vector<ProcId>> ranks;
    for (const int launcher : launchers) ranks[launcher];
    for (const auto& [job, layout] : layouts_) {
        for (const NodeAssignment& node : layout.nodes) {
            if (!ranks.contains(node.launcher)) continue;
            for (const int rank : node.all_ranks()) ranks[node.launcher].push_back({job, rank});
        }
    }
    return ranks;
}

std::optional<int> Exchange::missed_launcher() const {
    for (const int launcher : lost_) {
        if (open_ && fences_.wait_for(launcher)) return launcher;
    }
    return std::nullopt;
}

void Exchange::spawn(const Asker& asker, SpawnJob request, Time now) {
    const auto parents = apps_.find(asker.rank.job);
    if (!open_ || parents == apps_.end()) return reply(asker, {.result = Answer::Result::refused});
    const App& parent = parents->second[app_of(parents->second, asker.rank.rank)];
    for (App& app : request.apps)
        app.settings.insert(app.settings.begin(), parent.settings.begin(), parent.settings.end());

    std::vector<LauncherLoad> loads;
    for (const NodeAssignment& node : layouts_.at(0).nodes) {
        if (table_[node.launcher].is_usable() && !lost_.contains(node.launcher))
            loads.push_back({*table_[node.launcher].offer, running_[node.launcher]});
    }
    Pending pending{.asker = asker, .launch = first_, .deadline = now + options_.timeouts.startup};
    Launch& launch = pending.launch;
    try {
        launch.layout = lay_out_spawned(request.apps, std::move(loads), asker.launcher);
    } catch (const Error& error) {
        return refuse(asker, error.what());
    }
    launch.layout.slots = layouts_.at(0).universe();
    launch.layout.pmi_slots = layouts_.at(0).pmi_slots;
    launch.job = ++last_job_;
    launch.spawned = std::move(request);
    launch.parent = asker.rank;
    for (const NodeAssignment& node : launch.layout.nodes) {
        pending.awaited.insert(node.launcher);
        running_[node.launcher] += node.ranks;
    }
    layouts_[launch.job] = launch.layout;
    apps_[launch.job] = launch.spawned.apps;
    outputs_.broadcast(launch);
    pending_.emplace(last_job_, std::move(pending));
}

void Exchange::give_up(int job, const std::string& why) {
    const Pending pending = std::move(pending_.extract(job).mapped());
    for (const NodeAssignment& node : pending.launch.layout.nodes) running_[node.launcher] -= node.ranks;
    end_job(pending.launch.job);
    refuse(pending.asker, why);
}

// The reason is printed here, because MPI tells the program only that the call failed.
void Exchange::refuse(const Asker& asker, const std::string& why) {
    outputs_.say(fmt::format("{} could not spawn a job: {}", rank_name(asker.rank), why));
    reply(asker, {.result = Answer::Result::refused});
}

void Exchange::reply(const Asker& asker, Answer answer) const {
    answer.id = asker.question;
    outputs_.send({asker.launcher}, std::move(answer));
}

void Exchange::send_to_owner(ProcId rank, Order order) const {
    if (const NodeAssignment* const node = node_of(rank)) outputs_.send({node->launcher}, std::move(order));
}

}  // namespace rankrun::launcher
