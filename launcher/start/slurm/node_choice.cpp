#include "start/slurm/node_choice.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <set>
#include <utility>

#include "job/values.hpp"
#include "job/wording.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "start/slurm/lists.hpp"
#include "start/slurm/srun_arguments.hpp"

namespace rankrun::launcher {
namespace {

struct Candidate {
    std::size_t part, place;
    const HeldNode* node;
    bool wanted;
};

// Returns the nodes that an srun option names. As in srun, a value that contains a slash is a file of names.
std::set<std::string> names_given(const SrunArguments& given, const char* option) {
    std::string list = given.value({option}).value_or("");
    if (list.find('/') != std::string::npos || (!list.empty() && option == std::string_view("nodefile"))) {
        const std::string file = std::exchange(list, "");
        for (const std::string& line : os::split(os::read_text(file), '\n'))
            list += line.substr(0, line.find('#')) + ',';
        if (expand_hosts(list).empty())
            throw Error(fmt::format(
                "--srun-arg gives --{} the file {}, which cannot be read or names no node", option, file));
    }
    const std::vector<std::string> names = expand_hosts(list);
    return {names.begin(), names.end()};
}

std::vector<Candidate> candidates(const SlurmJob& job, const HubOptions& options, const StartOptions& start,
                                  const SrunArguments& given) {
    std::set<std::string> wanted = names_given(given, "nodelist"), excluded = names_given(given, "exclude");
    wanted.merge(names_given(given, "nodefile"));
    const char* const asker = wanted.empty() ? "the host list" : "--srun-arg";
    for (const Host& host : distinct_hosts(options.apps, options.layout.hosts))
        wanted.insert(job.node(host.name) != nullptr ? host.name : host.name.substr(0, host.name.find('.')));
    excluded.insert(start.excluded.begin(), start.excluded.end());
    const auto groups = expand_hosts('[' + given.value({"het-group"}).value_or("0-127") + ']');
    const auto skipped = static_cast<std::size_t>(
        parse_count("srun's --relative", given.value({"relative"}).value_or("0"), 0, kLongestSlurmList));

    std::vector<Candidate> found;
    for (std::size_t part = 0; part < job.parts.size(); ++part) {
        if (std::ranges::count(groups, std::to_string(part)) == 0) continue;
        for (std::size_t place = skipped; place < job.parts[part].nodes.size(); ++place) {
            const HeldNode& node = job.parts[part].nodes[place];
            if (!excluded.contains(node.name))
                found.push_back({part, place, &node, wanted.erase(node.name) > 0});
        }
    }
    if (!wanted.empty()) {
        throw Error(fmt::format("{} names the node {}, which is excluded or not in this allocation ({})",
                                asker, *wanted.begin(), job.parts.at(0).node_list));
    }
    if (found.empty())
        throw Error(start.excluded.empty() ? "the --srun-arg options leave none of this allocation's nodes"
                                           : "--exclude leaves none of this allocation's nodes");
    return found;
}

std::size_t node_count(const std::vector<Candidate>& nodes, const HubOptions& options,
                       const SrunArguments& given, std::optional<long long> inherited) {
    const auto available = static_cast<int>(nodes.size());
    std::optional<int> asked = options.node_rules.most;
    if (const auto range = given.value({"nodes"})) {
        const auto count = [](const std::string& text) {
            return parse_count("srun's --nodes", text, 1, kMaxLaunchers);
        };
        const int most = count(range->substr(range->find('-') + 1));
        asked = std::max(count(range->substr(0, range->find('-'))), std::min(most, available));
        if (options.node_rules.most && options.node_rules.most != asked)
            throw Error(fmt::format("-N {} and srun's --nodes={} disagree; give one of them",
                                    *options.node_rules.most, *range));
    }
    if (asked > available) {
        throw Error(
            fmt::format("-N {} was given, but this allocation has {}{}", *asked, counted(available, "node"),
                        given.has({"exclude", "relative", "het-group"}) ? " that --srun-arg allows" : ""));
    }
    if (asked) return static_cast<std::size_t>(*asked);
    long long count = std::ranges::count_if(nodes, [](const Candidate& each) { return each.wanted; });
    if (!distinct_hosts(options.apps, options.layout.hosts).empty()) return static_cast<std::size_t>(count);
    if (count == 0) count = std::clamp<long long>(inherited.value_or(available), 1, available);
    return static_cast<std::size_t>(
        std::min<long long>(count, options.layout.total.value_or(available) + options.node_rules.spares));
}

// Without a size on the line, the allocation is the size that the user has asked for.
void refuse_smaller_job(const SlurmJob& job, const HubOptions& options, const StartOptions& start,
                        const SrunArguments& given) {
    if (options.node_rules.most || options.layout.total || given.has({"nodes", "nodelist", "nodefile"}) ||
        (!options.layout.by_slots && !distinct_hosts(options.apps, options.layout.hosts).empty()))
        return;
    for (const std::string& name : start.excluded_by_default) {
        if (job.node(name) == nullptr) continue;
        throw Error(fmt::format(
            "{0} excludes {1}, so the job would be smaller than its allocation; give sbatch or salloc "
            "--exclude={1}, or give it to rankrun to run on the other nodes",
            kOptionsVariable, name));
    }
}

auto capacity(const HeldNode& node) {
    return std::tuple(node.gpus, node.tasks, node.cpus);
}

}  // namespace

std::vector<StepPart> choose_nodes(const SlurmJob& job, const HubOptions& options, const StartOptions& start,
                                   const os::Environment& environment) {
    const SrunArguments given(start.srun_arguments);
    refuse_smaller_job(job, options, start, given);
    std::vector<Candidate> nodes = candidates(job, options, start, given);
    // A shell that srun started on some of the job's nodes has their count in this variable. srun would use
    // that count, so rankrun does too.
    const auto inherited = job.parts.size() == 1 ? environment.number("SLURM_JOB_NUM_NODES") : std::nullopt;
    const std::size_t count = node_count(nodes, options, given, inherited);
    if (count > kMaxLaunchers)
        throw Error(fmt::format("{} nodes are more than the {} of one job; give -N", count, kMaxLaunchers));

    if (!given.has({"relative"})) {
        std::ranges::stable_sort(nodes, [](const Candidate& a, const Candidate& b) {
            return std::pair(a.wanted, capacity(*a.node)) > std::pair(b.wanted, capacity(*b.node));
        });
    }
    nodes.resize(count);
    std::sort(nodes.begin(), nodes.end(), [](const Candidate& a, const Candidate& b) {
        return std::pair(a.part, a.place) < std::pair(b.part, b.place);
    });

    std::vector<StepPart> step;
    for (const Candidate& chosen : nodes) {
        if (step.empty() || step.back().part != chosen.part) step.push_back({chosen.part});
        step.back().nodes.push_back(*chosen.node);
    }
    for (StepPart& part : step) {
        const std::vector<HeldNode>& held = job.parts[part.part].nodes;
        const bool alike =
            std::ranges::all_of(held, [&held](const HeldNode& node) { return node.gpus == held[0].gpus; });
        part.named = part.nodes.size() < held.size() &&
                     (!alike || !distinct_hosts(options.apps, options.layout.hosts).empty() ||
                      !start.excluded.empty() || given.has({"nodelist", "nodefile", "exclude", "relative"}));
    }
    return step;
}

}  // namespace rankrun::launcher
