#include "choice.hpp"
#include "catch.hpp"
#include "wait.hpp"

namespace {

using rankrun::bootstrap::Choice;
using rankrun::bootstrap::choose;
using rankrun::os::Environment;

Environment operator+(Environment base, const Environment& more) {
    for (const auto& [name, value] : more.entries()) base.set(name, value);
    return base;
}

Environment pmix_server(const std::string& name) {
    return {{"PMIX_NAMESPACE", name}, {"PMIX_RANK", "1"}, {"PMIX_SERVER_URI41", "somewhere"}};
}

Environment torch(int rank, int size) {
    return {{"RANK", std::to_string(rank)},
            {"WORLD_SIZE", std::to_string(size)},
            {"MASTER_ADDR", "node1"},
            {"MASTER_PORT", "29500"}};
}

const Environment kTask{{"SLURM_JOB_ID", "7"}, {"SLURM_STEP_ID", "3"},
                        {"SLURM_PROCID", "1"}, {"SLURM_STEP_NUM_TASKS", "4"},
                        {"HOME", "/home/a"},   {"SLURM_CLUSTER_NAME", "../c"}};
const Environment kByHand{{"RANKRUN_RANK", "1"}, {"RANKRUN_NRANKS", "4"}};
const Environment kFromRankrun = kByHand + torch(1, 4) + Environment{{"RANKRUN_LOCAL_RANK", "1"}};
const Environment kFolder{{"RANKRUN_COORD_DIR", "/shared"}};

std::string summary(const Choice& choice) {
    if (choice.backend == "pmix") return choice.backend;
    const auto identity = choice.place.value().identity;
    return choice.backend + " " + std::to_string(identity.rank) + "/" + std::to_string(identity.size);
}

}  // namespace

TEST_CASE("the first backend that applies is chosen") {
    const Environment address{{"RANKRUN_ADDR", "node1:5"}};
    CHECK(summary(choose({})) == "single 0/1");
    CHECK(summary(choose(kTask)) == "file 1/4");
    CHECK(summary(choose(kTask + address)) == "env 1/4");
    CHECK(choose(kTask + address + kFolder).directory == "/shared");
    CHECK(summary(choose(kTask + address + kFolder + pmix_server("slurm.pmix.7.3"))) == "pmix");
    CHECK(choose(kByHand + kFolder).reason == "RANKRUN_COORD_DIR is set");
}

TEST_CASE("a backend that is asked for is used, or the error says why not") {
    const auto forcing = [](const char* name) { return Environment{{"RANKRUN_BACKEND", name}}; };
    CHECK(summary(choose(kFromRankrun + kFolder + pmix_server("x") + forcing("file"))) == "file 1/4");
    CHECK(summary(choose(kTask + kFolder + forcing("env"), {.backend = "file"})) == "file 1/4");
    CHECK_THROWS_WITH(choose(forcing("pmix")), ContainsSubstring("no PMIx server"));
    CHECK_THROWS_WITH(choose(forcing("file")), ContainsSubstring("RANKRUN_COORD_DIR"));
    CHECK_THROWS_WITH(choose(forcing("env")), ContainsSubstring("RANKRUN_ADDR"));
    CHECK_THROWS_WITH(choose(forcing("slurm")), ContainsSubstring("not a task"));
    CHECK_THROWS_WITH(choose(forcing("mpi")), ContainsSubstring("choose from pmix, file, env, slurm"));
}

TEST_CASE("rank and size come from one family") {
    const Environment rrun{{"RRUN_RANK", "2"}, {"RRUN_NRANKS", "3"}};
    const Environment ompi{{"OMPI_COMM_WORLD_RANK", "6"}, {"OMPI_COMM_WORLD_SIZE", "7"}};
    const Environment pmi{{"PMI_RANK", "7"}, {"PMI_SIZE", "8"}};
    CHECK(summary(choose(kFolder + kTask + pmi + ompi + torch(4, 5) + rrun + kByHand)) == "file 1/4");
    CHECK(summary(choose(kFolder + kTask + pmi + ompi + torch(4, 5) + rrun)) == "file 2/3");
    CHECK(summary(choose(kFolder + kTask + pmi + ompi + torch(4, 5))) == "file 4/5");
    CHECK(summary(choose(kFolder + kTask + pmi + ompi + Environment{{"RANK", "0"}})) == "file 6/7");
    CHECK(summary(choose(kFolder + kTask + pmi)) == "file 7/8");
    CHECK(summary(choose(kFolder + kByHand, {.identity = {{0, 2}}})) == "file 0/2");
}

TEST_CASE("a place that makes no sense is an error") {
    const std::string rank = GENERATE("-1", "4", "one", "", "99999999999999999999");
    CHECK_THROWS_WITH(choose(kByHand + Environment{{"RANKRUN_RANK", rank}}),
                      ContainsSubstring("RANKRUN_RANK='" + rank + "'"));
    CHECK_THROWS_WITH(choose({{"RANKRUN_NRANKS", "2"}}), ContainsSubstring("RANKRUN_RANK=''"));
    CHECK_THROWS_WITH(choose(kFolder), ContainsSubstring("does not know which rank"));
    CHECK_THROWS_WITH(choose(kFolder, {.identity = {{2, 2}}}), ContainsSubstring("no rank 2 in a job of 2"));
}

TEST_CASE("peers that cannot be reached never make a job of one") {
    CHECK_THROWS_WITH(choose(kByHand), ContainsSubstring("rank 1 of 4"));
    CHECK_THROWS_WITH(choose(kTask + Environment{{"PMI_RANK", "0"}, {"PMI_SIZE", "9"}}),
                      ContainsSubstring("rank 0 of 9"));
    CHECK_THROWS_WITH(choose(pmix_server("x"), {}, {.pmix_failure = "it is gone"}),
                      ContainsSubstring("it is gone"));
}

TEST_CASE("a launcher started inside a rank owns the job") {
    CHECK(summary(choose(kFromRankrun + pmix_server("x"))) == "pmix");
    CHECK(summary(choose(kFromRankrun + pmix_server("x") + torch(5, 8))) == "env 5/8");
    CHECK(summary(choose(kTask + pmix_server("slurm.pmix.7.3") + torch(5, 8))) == "env 5/8");

    const Environment mpirun{{"OMPI_COMM_WORLD_RANK", "1"}, {"OMPI_COMM_WORLD_SIZE", "2"}};
    CHECK(summary(choose(kFromRankrun + pmix_server("x") + mpirun)) == "pmix");
    CHECK(summary(choose(kTask + pmix_server("x") + mpirun)) == "pmix");

    const Environment inner_step = kTask + Environment{{"SLURM_STEP_NUM_TASKS", "2"}};
    CHECK(summary(choose(kFromRankrun + pmix_server("x") + inner_step)) == "file 1/2");
    CHECK(summary(choose(kFromRankrun + pmix_server("slurm.pmix.7.3") + inner_step)) == "pmix");
}

TEST_CASE("only a task of this very step uses Slurm") {
    const Environment pmix = pmix_server("slurm.pmix.7.3");
    CHECK(summary(choose(kTask + pmix_server("slurm.pmix.7.2"))) == "file 1/4");
    CHECK(summary(choose(kTask + Environment{{"SLURM_STEP_ID", "4294967290"}})) == "single 0/1");
    CHECK(summary(choose({{"SLURM_JOB_ID", "7"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}})) ==
          "single 0/1");

    const Environment pty = kTask + pmix + Environment{{"SLURM_PTY_PORT", "1"}, {"SLURM_TASK_PID", "10"}};
    CHECK(summary(choose(pty, {}, {.pid = 11, .terminal = true})) == "single 0/1");
    CHECK(summary(choose(pty, {}, {.pid = 10, .terminal = true})) == "pmix");
    CHECK(summary(choose(pty, {}, {.pid = 11, .terminal = false})) == "pmix");
}

TEST_CASE("a step without PMIx meets under the home folder") {
    CHECK(choose(kTask).directory == "/home/a/.rankrun/___c-7.3.0");
    CHECK(choose(kTask + Environment{{"SLURM_RESTART_COUNT", "2"}}).directory ==
          "/home/a/.rankrun/___c-7.3.2");
    CHECK(summary(choose(kTask + kFromRankrun)) == "file 1/4");  // passthrough, which sets torch's variables
    const Environment homeless = kTask + Environment{{"HOME", ""}};
    CHECK(choose(homeless, {}, {.home = "/b"}).directory.starts_with("/b/"));
    CHECK_THROWS_WITH(choose(homeless), ContainsSubstring("set HOME"));
}

TEST_CASE("torch's store has its neighbour on the next port") {
    CHECK(choose(torch(0, 2)).address.text() == "node1:29501");
    CHECK(choose(torch(0, 2) + Environment{{"LOCAL_WORLD_SIZE", "2"}}).address.text() == "127.0.0.1:29501");
    CHECK_THROWS_WITH(choose(torch(0, 2) + Environment{{"MASTER_PORT", "65535"}}),
                      ContainsSubstring("MASTER_PORT='65535'"));
}

TEST_CASE("missing members are named briefly") {
    using rankrun::bootstrap::name_members;
    CHECK(name_members("rank", {2}) == "rank 2");
    CHECK(name_members("launcher", {1, 4, 5, 6, 9}) == "launchers 1, 4-6, 9");
    std::vector<int> even;
    for (int rank = 0; rank < 200; rank += 2) even.push_back(rank);
    CHECK(name_members("rank", even).ends_with("20, 22 and 88 more"));
}

TEST_CASE("the longest and the shortest waits do not overflow") {
    using namespace rankrun::bootstrap;
    CHECK(Wait(Duration::max(), {}).goes_on());
    CHECK_FALSE(Wait(Duration::min(), {}).goes_on());
    CHECK_THROWS_AS(Wait(Duration::max(), [] { return true; }).goes_on(), rankrun::Interrupted);
}
