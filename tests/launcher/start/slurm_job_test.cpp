// Reading Slurm's records, lists and options, in forms that the test clusters do not produce.
#include "start/slurm/job.hpp"

#include "catch.hpp"
#include "cli/options.hpp"
#include "os/enclosing_step.hpp"
#include "start/slurm/lists.hpp"
#include "start/slurm/node_choice.hpp"
#include "start/slurm/srun_arguments.hpp"

namespace slurm_job_test {

using namespace rankrun::launcher;
using rankrun::os::EnclosingStep;
using Words = std::vector<std::string>;

constexpr const char* kRecord = R"(JobId=8 ArrayJobId=7 ArrayTaskId=1 JobName=other
   NodeList=z9
   NumNodes=1 NumCPUs=4 NumTasks=1 CPUs/Task=1 ReqB:S:C:T=0:0:*:*
     Nodes=z9 CPU_IDs=0-3 Mem=0 GRES=gpu:8(IDX:0-7)

JobId=7 ArrayJobId=7 ArrayTaskId=2 JobName=x JobId=9 NumTasks=99
   ReqNodeList=(null) ExcNodeList=(null)
   NodeList=a[08-10]
   NumNodes=3 NumCPUs=14 NumTasks=6 CPUs/Task=2 ReqB:S:C:T=0:0:*:*
     Nodes=a08 CPU_IDs=0-1 Mem=0 GRES=
     Nodes=a[09-10] CPU_IDs=0-5 Mem=0 GRES=gpu:a100:2(IDX:0,3),vgpu:4(IDX:0-3),gpu:t4:1(IDX:5),nic:1(IDX:0)
   Command=/bin/run Nodes=a08 GRES=gpu:9(IDX:0-8)
)";

SlurmJob job() {
    return SlurmJob::describe({{"SLURM_JOB_ID", "7"},
                               {"SLURM_NTASKS", "1"},
                               {"SLURM_TASKS_PER_NODE", "1(x3)"},
                               {"SLURM_JOB_CPUS_PER_NODE", "2,6(x2)"}},
                              kRecord);
}

TEST_CASE("the record beats left-over variables, and only the job's own lines count") {
    const SlurmJob described = job();
    REQUIRE(described.parts.size() == 1);
    std::vector<std::array<int, 3>> held;
    for (const HeldNode& node : described.parts[0].nodes)
        held.push_back({node.gpus, node.tasks, node.asked_cpus});
    CHECK(held == std::vector<std::array<int, 3>>{{0, 1, 2}, {3, 3, 6}, {3, 2, 4}});
    CHECK(described.node("a10")->gpu_indices == "0,3,5");
}

TEST_CASE("counts by node follow the order of the variable's list, which scontrol may have sorted") {
    const auto cpus_of_a10 = [](const char* list) {
        return SlurmJob::describe({{"SLURM_JOB_ID", "7"},
                                   {"SLURM_JOB_NODELIST", list},
                                   {"SLURM_JOB_CPUS_PER_NODE", "8,2,6"}},
                                  kRecord)
            .node("a10")
            ->cpus;
    };
    CHECK(cpus_of_a10("a[10,08-09]") == 8);
    CHECK(cpus_of_a10("a[08-10]") == 6);
    CHECK(cpus_of_a10("a10,b1,b2") == 6);  // left over from another job
}

TEST_CASE("where fewer nodes are wanted, the richest are named") {
    const auto step = choose_nodes(job(), parse_options({"-N", "1", "app"}), {}, {});
    CHECK((step.at(0).named && step.at(0).nodes.at(0).name == "a09"));
}

TEST_CASE("Slurm's lists") {
    CHECK(expand_hosts("r[2-3]n[09-10],spare") == Words{"r2n09", "r2n10", "r3n09", "r3n10", "spare"});
    CHECK(expand_hosts("").empty());
    for (const char* const bad :
         {"n[1", "n[]", "n[3-1]", "n[a]", "n[0-9223372036854775807]", "n[1-999][1-999]"})
        CHECK_THROWS_WITH(expand_hosts(bad), ContainsSubstring("not a list"));
    CHECK(compress_counts(expand_counts("4(x2),1,1,3")) == "4(x2),1(x2),3");
    for (const char* const bad : {"x", "4(x", "4(x0)", "-1", "1(x99999999999)"})
        CHECK(expand_counts(bad).empty());
}

TEST_CASE("srun's options are found in each spelling") {
    const SrunArguments given({"-lvwa", "--gres-flags=x", "--exclu", "b", "-N", "2", "--exact"});
    CHECK(given.value({"nodelist"}) == "a");
    CHECK(given.value({"nodes"}) == "2");
    CHECK((given.has({"verbose"}) && given.has({"exact"}) && !given.has({"gres"})));
    CHECK(given.argv_without({"nodelist", "nodes", "exclude"}) ==
          Words{"-l", "-v", "--gres-flags=x", "--exact"});
    for (const Words& bad : {Words{"app"}, {"--exact", "app"}, {"-J", ":"}, {"--time=1", "app"}})
        CHECK_THROWS_WITH(SrunArguments(bad), ContainsSubstring("for a program"));
}

TEST_CASE("a launcher's one argument tells it what its node holds") {
    CHECK(read_relayed({relayed_argument(job().parts[0])}, "a09").value().tasks == 3);
    CHECK(!read_relayed({"-n", "2", "app"}, "a09"));
}

TEST_CASE("the enclosing step, from a title or from either version of cgroups") {
    const rankrun::os::Environment job_12{{"SLURM_JOB_ID", "12"}};
    CHECK(EnclosingStep::from_title("slurmstepd: [12.3+1]").value().is_named_by(job_12));
    CHECK(!EnclosingStep::from_title("slurmstepd: [12.batch]").value().is_named_by(job_12));
    CHECK(!EnclosingStep::from_title("slurmstepd: [11.0]").value().is_in_job(job_12));
    CHECK(EnclosingStep::from_title("slurmstepd: [13.0]")
              .value()
              .is_named_by({{"SLURM_JOB_ID", "12"}, {"SLURM_HET_SIZE", "2"}}));
    CHECK(EnclosingStep::from_cgroups("0::/system.slice/slurmstepd.scope/job_12/step_batch/user/task_0\n")
              .value()
              .step == "batch");
    CHECK(EnclosingStep::from_cgroups("4:freezer:/slurm/uid_5/job_12/step_7\n0::/\n").value().step == "7");
    CHECK((!EnclosingStep::from_cgroups("0::/user.slice\n") &&
           !EnclosingStep::from_title("slurmstepd infinity")));
}

}  // namespace slurm_job_test
