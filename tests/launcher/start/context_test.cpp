#include "start/context.hpp"

#include "catch.hpp"
#include "cli/options.hpp"
#include "ranks/variables.hpp"
#include "start/slurm/step.hpp"

using namespace rankrun::launcher;
using rankrun::os::Environment;

namespace {

Environment with(Environment base, const Environment& more) {
    for (const auto& [name, value] : more.entries()) base.set(name, value);
    return base;
}

Context context_for(std::vector<std::string> words, const Environment& environment, bool terminal = false) {
    words.emplace_back("app");
    return find_context(parse_options(words), {environment, 100, terminal});
}

Environment salloc() {
    return {{"SLURM_JOB_ID", "7"}, {"SLURM_JOB_NUM_NODES", "2"}};
}

Environment task() {
    return with(salloc(), {{"SLURM_STEP_ID", "0"},
                           {"SLURM_PROCID", "2"},
                           {"SLURM_STEP_NUM_TASKS", "5"},
                           {"SLURM_STEP_NUM_NODES", "2"},
                           {"SLURM_NODEID", "0"},
                           {"SLURM_GTIDS", "0,2,4"}});
}

}  // namespace

TEST_CASE("the first row of the table of modes that applies") {
    const Environment batch =
        with(salloc(), {{"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "8"}, {"SLURMD_NODENAME", "a"}});
    CHECK(context_for({}, {}).mode == Mode::local);
    CHECK(context_for({"-N", "2", "--node-rank", "1", "-d", "x"}, task()).mode == Mode::joined);
    CHECK(context_for({"--backend", "local"}, task()).mode == Mode::local);
    CHECK(context_for({}, with(task(), {{kForkedInVariable, "7.0"}})).mode == Mode::local);
    CHECK(context_for({}, with(task(), {{kForkedInVariable, "7."}})).mode == Mode::passthrough);
    CHECK(context_for({"--slurm", "-g", "0", "-x", "A=1"}, task()).mode == Mode::passthrough);
    CHECK(context_for({"-n", "1"}, task()).mode == Mode::hybrid);
    CHECK(context_for({"--tag-output"}, task()).mode == Mode::hybrid);
    CHECK(context_for({}, salloc()).mode == Mode::allocation);
    CHECK(context_for({}, batch).mode == Mode::allocation);
    CHECK(context_for({}, with(batch, {{"SLURM_JOB_NUM_NODES", "1"}})).mode == Mode::local);
    CHECK(context_for({}, with(salloc(), {{"SLURM_JOB_NUM_NODES", "1"}})).mode == Mode::allocation);
    CHECK(context_for({}, with(task(), {{"SLURM_STEP_ID", "4294967290"}})).mode == Mode::allocation);
}

TEST_CASE("a shell under srun --pty is not the task, but what srun --pty starts is") {
    const Environment pty = with(task(), {{"SLURM_PTY_PORT", "1"}, {"SLURM_TASK_PID", "99"}});
    CHECK(context_for({}, pty, true).overlap);
    CHECK(context_for({}, pty, false).mode == Mode::passthrough);
    CHECK(context_for({}, with(pty, {{"SLURM_TASK_PID", "100"}}), true).mode == Mode::passthrough);
}

TEST_CASE("-n over several nodes is remarked on, unless -N is given") {
    CHECK(context_for({"-n", "4"}, salloc()).warnings.size() == 1);
    CHECK(context_for({"-n", "4", "-N", "2"}, salloc()).warnings.empty());
    CHECK_THROWS_WITH(context_for({"-N", "3"}, salloc()), ContainsSubstring("has 2 nodes"));
}

TEST_CASE("a task of a cyclic layout shares its node with those that Slurm lists") {
    const auto seat_under = [](const Environment& environment) {
        const Offer offer{.wanted = 1, .gpu_slots = 4};
        return own_layout({}, context_for({}, environment), environment, offer).seats.at(0);
    };
    const Seat seat = seat_under(task());
    CHECK(std::vector{seat.first_rank, seat.first_local, seat.local_ranks} == std::vector{2, 1, 3});
    CHECK(std::vector{seat.gpu_first, seat.gpu_total, seat.core_first, seat.core_total} ==
          std::vector{1, 3, 1, 3});

    const Seat bound =
        seat_under(with(task(), {{"SLURM_GPUS_PER_TASK", "1"}, {"SLURM_CPU_BIND_LIST", "0x0F,0xF0,0xF0"}}));
    CHECK(std::vector{bound.gpu_first, bound.gpu_total, bound.core_first, bound.core_total} ==
          std::vector{0, 1, 0, 2});
}

TEST_CASE("tasks in passthrough derive one master, and other steps another port") {
    const auto master = [](const Environment& more) { return step_master(with(task(), more)); };
    CHECK(master({{"SLURM_STEP_NODELIST", "rack[2-3]-node[07,09],spare"}}).host == "rack2-node07");
    CHECK(master({{"SLURM_STEP_NODELIST", "a-1,b[1-2]"}}).host == "a-1");
    CHECK(master({{"SLURM_STEP_NODELIST", "a"}, {"SLURM_STEP_NUM_NODES", "1"}}).host == "127.0.0.1");
    CHECK(master({{"SLURM_PROCID", "4"}}).port == master({}).port);
    CHECK(master({{"SLURM_STEP_ID", "1"}}).port != master({}).port);
    CHECK(master({{"SLURM_JOB_ID", "8"}}).port != master({}).port);
}
