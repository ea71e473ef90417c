#include "start/slurm/job.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <numeric>

#include "os/text.hpp"
#include "start/slurm/lists.hpp"

namespace rankrun::launcher {
namespace {

using Facts = decltype(JobPart::facts);

struct RecordLine {
    JobPart part;
    std::vector<Facts> holdings;  // the lines "Nodes=... GRES=..."
};

int whole_number(std::string_view text) {
    return static_cast<int>(std::clamp(os::parse_integer(text).value_or(0), 0LL, 1LL << 30));
}

// Parses the KEY=VALUE pairs on one line of scontrol's output. Only known lines are parsed, and the job's
// name is cut off, because the rest holds the user's own text, which could look like anything.
Facts facts_in(const std::string& line) {
    constexpr std::array kLines{"JobId=",       "NodeList=",    "NumNodes=",    "Socks/Node=", "Nodes=",
                                "MinCPUsNode=", "TresPerNode=", "CpusPerTres=", "MemPerTres=", "TresFreq="};
    const auto words = os::split(line.substr(0, line.find(" JobName=")), ' ');
    Facts facts;
    const auto opens = [&words](const char* key) { return words[0].starts_with(key); };
    if (words.empty() || std::ranges::none_of(kLines, opens)) return facts;
    for (const std::string& word : words)
        facts.emplace(word.substr(0, word.find('=')), word.substr(word.find('=') + 1));
    return facts;
}

// Returns the records of the job `id`, one for each part, in order. When asked for one job, scontrol also
// shows its other parts, which are kept, or the other tasks of its array, which are dropped.
std::vector<RecordLine> records_of(const std::string& id, const std::string& text) {
    std::vector<RecordLine> records;
    for (const std::string& line : os::split(text, '\n')) {
        Facts facts = facts_in(line);
        if (facts.contains("JobId")) records.emplace_back();
        if (records.empty()) continue;
        if (facts.contains("Nodes")) {
            records.back().holdings.push_back(facts);
        } else {
            records.back().part.facts.merge(facts);
        }
    }
    std::erase_if(records, [&id](const RecordLine& record) {
        const std::string nodes = record.part.fact("NodeList");
        return (record.part.fact("JobId") != id && record.part.fact("HetJobId") != id) || nodes.empty() ||
               nodes == "(null)";
    });
    std::sort(records.begin(), records.end(), [](const RecordLine& a, const RecordLine& b) {
        return whole_number(a.part.fact("HetJobOffset")) < whole_number(b.part.fact("HetJobOffset"));
    });
    return records;
}

// Adds to `node` the GPUs in a GRES value such as "gpu:a100:2(IDX:0,3),nic:1(IDX:0)".
void count_gpus(std::string_view resources, HeldNode& node) {
    while (!resources.empty()) {
        const std::string_view name = resources.substr(0, resources.find_first_of("(,"));
        resources.remove_prefix(name.size());
        const std::string_view detail =
            resources.substr(0, resources.starts_with('(') ? resources.find(')') : 0);
        resources.remove_prefix(detail.size());
        resources.remove_prefix(std::min(resources.find_first_not_of("),"), resources.size()));
        if (!name.starts_with("gpu:")) continue;
        node.gpus += requested_count(name);
        if (detail.starts_with("(IDX:"))
            node.gpu_indices.append(node.gpu_indices.empty() ? "" : ",")
                .append(detail.substr(detail.find(':') + 1));
    }
}

void add_gpus(JobPart& part, std::vector<Facts>& holdings) {
    std::map<std::string, const std::string*> resources;
    for (Facts& holding : holdings) {
        for (const std::string& name : expand_hosts(holding["Nodes"])) resources[name] = &holding["GRES"];
    }
    for (HeldNode& node : part.nodes) {
        if (resources.contains(node.name)) count_gpus(*resources[node.name], node);
    }
}

// Distributes the tasks as srun does: round-robin, first over the nodes that have CPUs left.
void spread_tasks(std::vector<HeldNode>& nodes, int tasks, int cpus_per_task) {
    int left = tasks - static_cast<int>(nodes.size());
    for (bool full = false; left > 0;) {
        const int before = left;
        for (HeldNode& node : nodes) {
            if (left == 0 || (!full && node.tasks >= node.cpus / cpus_per_task)) continue;
            ++node.tasks;
            --left;
        }
        full |= left == before;
    }
}

void add_tasks_and_cpus(JobPart& part, const os::Environment& environment, std::size_t index) {
    const auto variable = [&](const char* name) { return part_variable(environment, name, index); };
    const auto recorded = [&](const char* key, const char* name) {
        return whole_number(part.facts.contains(key) ? part.fact(key) : variable(name));
    };
    const auto assign = [&part](const std::vector<int>& counts, int HeldNode::*member) {
        for (std::size_t i = 0; i < counts.size() && counts.size() == part.nodes.size(); ++i)
            part.nodes[i].*member = counts[i];
    };
    assign(expand_counts(variable("SLURM_JOB_CPUS_PER_NODE")), &HeldNode::cpus);

    // If the job requested no task count, SLURM_TASKS_PER_NODE counts CPUs, as does NumTasks in some
    // versions.
    part.counts_tasks = !variable("SLURM_NTASKS").empty() || !variable("SLURM_NTASKS_PER_NODE").empty();
    const int tasks = part.counts_tasks ? recorded("NumTasks", "SLURM_NTASKS") : 0;
    const int cpus_per_task = std::max(1, recorded("CPUs/Task", "SLURM_CPUS_PER_TASK"));
    const std::vector<int> layout = expand_counts(variable("SLURM_TASKS_PER_NODE"));
    if (tasks > 0 &&
        (part.fact("NtasksPerN:B:S:C").ends_with(":1") || part.fact("ReqB:S:C:T").ends_with(":1"))) {
        // Each task has whole cores. SLURM_TASKS_PER_NODE may then count a task for each hardware thread.
        int cpus = 0;
        for (const HeldNode& node : part.nodes) cpus += node.cpus;
        spread_tasks(part.nodes, tasks, std::max(cpus_per_task, cpus / tasks));
    } else if (layout.size() == part.nodes.size() &&
               std::accumulate(layout.begin(), layout.end(), 0LL) == tasks) {
        assign(layout, &HeldNode::tasks);
    } else {
        spread_tasks(part.nodes, tasks, cpus_per_task);
    }

    const bool per_task = cpus_per_task > 1 || !variable("SLURM_CPUS_PER_TASK").empty();
    const int per_gpu = requested_count(part.fact("CpusPerTres"));
    for (HeldNode& node : part.nodes) {
        node.asked_cpus = per_gpu > 0 ? per_gpu * node.gpus : per_task ? cpus_per_task * node.tasks : 0;
        // The request can exceed the node's CPUs, for example under --overcommit.
        if (node.cpus > 0) node.asked_cpus = std::min(node.asked_cpus, node.cpus);
    }
}

std::size_t parts_in(const os::Environment& environment) {
    const bool current = environment.get("SLURM_JOB_ID_HET_GROUP_0") == environment.get("SLURM_JOB_ID");
    return current ? static_cast<std::size_t>(
                         std::clamp(whole_number(environment.text("SLURM_HET_SIZE")), 1, 128))
                   : 1;
}

JobPart part_from_variables(const os::Environment& environment, std::size_t index) {
    JobPart part{part_variable(environment, "SLURM_JOB_ID", index),
                 part_variable(environment, "SLURM_JOB_NODELIST", index)};
    const auto nodes =
        static_cast<std::size_t>(whole_number(part_variable(environment, "SLURM_JOB_NUM_NODES", index)));
    if (part.node_list.empty()) part.nodes.resize(std::clamp<std::size_t>(nodes, 1, kLongestSlurmList));
    return part;
}

// scontrol may sort a job's nodes by name, but the variables that count tasks and CPUs by node keep the
// controller's order. So the variable's list is preferred, unless it is left over from another job.
std::string in_order_of(const std::string& variable, const std::string& recorded) {
    if (variable == recorded) return recorded;
    std::vector<std::string> ordered = expand_hosts(variable), named = expand_hosts(recorded);
    std::ranges::sort(ordered);
    std::ranges::sort(named);
    return ordered == named ? variable : recorded;
}

constexpr std::string_view kRelayed = "--relayed=";
}  // namespace

std::string JobPart::fact(std::string_view key) const {
    const auto found = facts.find(key);
    return found == facts.end() ? "" : found->second;
}

bool JobPart::has_gpus_on_only_some_nodes() const {
    const auto without = std::ranges::count_if(nodes, [](const HeldNode& node) { return node.gpus == 0; });
    return without > 0 && without < std::ssize(nodes);
}

SlurmJob SlurmJob::describe(const os::Environment& environment, const std::string& record) {
    std::vector<RecordLine> records = records_of(environment.text("SLURM_JOB_ID"), record);
    SlurmJob job{.on_record = !records.empty()};
    for (std::size_t index = 0; index < records.size(); ++index) {
        JobPart& part = records[index].part;
        part.id = part.fact("JobId");
        part.node_list =
            in_order_of(part_variable(environment, "SLURM_JOB_NODELIST", index), part.fact("NodeList"));
    }
    while (!job.on_record && records.size() < parts_in(environment))
        records.push_back({part_from_variables(environment, records.size())});
    for (auto& [part, holdings] : records) {
        for (const std::string& name : expand_hosts(part.node_list)) part.nodes.push_back({name});
        if (part.nodes.empty()) continue;
        add_gpus(part, holdings);
        add_tasks_and_cpus(part, environment, job.parts.size());
        job.parts.push_back(std::move(part));
    }
    return job;
}

const HeldNode* SlurmJob::node(std::string_view name) const {
    for (const JobPart& part : parts) {
        for (const HeldNode& held : part.nodes) {
            if (held.name == name) return &held;
        }
    }
    return nullptr;
}

std::string part_variable(const os::Environment& environment, const std::string& name, std::size_t part) {
    return environment.text(parts_in(environment) > 1 ? fmt::format("{}_HET_GROUP_{}", name, part) : name);
}

int requested_count(std::string_view request) {
    return whole_number(request.substr(request.find_last_of(":=") + 1));
}

// The argument has the form --relayed=TASKS/CPUS/GPUS/NODES, where each field is a list in Slurm's notation.
std::string relayed_argument(const JobPart& part) {
    std::vector<int> tasks, cpus, gpus;
    for (const HeldNode& node : part.nodes) {
        tasks.push_back(node.tasks);
        cpus.push_back(node.asked_cpus);
        // Slurm tells a task only about GPUs that have indices.
        gpus.push_back(node.gpu_indices.empty() ? 0 : node.gpus);
    }
    return fmt::format("{}{}/{}/{}/{}", kRelayed, compress_counts(tasks), compress_counts(cpus),
                       compress_counts(gpus), part.node_list);
}

std::optional<HeldNode> read_relayed(const std::vector<std::string>& arguments, const std::string& name) {
    if (arguments.size() != 1 || !arguments[0].starts_with(kRelayed)) return std::nullopt;
    std::vector<std::string> lists = os::split(arguments[0].substr(kRelayed.size()), '/');
    lists.resize(4);

    const std::vector<std::string> nodes = expand_hosts(lists[3]);
    const auto place = static_cast<std::size_t>(std::ranges::find(nodes, name) - nodes.begin());
    const auto count_in = [place](const std::string& list) {
        const std::vector<int> counts = expand_counts(list);
        return place < counts.size() ? counts[place] : 0;
    };
    return HeldNode{.name = name,
                    .gpus = count_in(lists[2]),
                    .tasks = count_in(lists[0]),
                    .asked_cpus = count_in(lists[1])};
}

}  // namespace rankrun::launcher
