#include "inspect/folding.hpp"

#include "catch.hpp"

namespace folding_test {

using namespace rankrun::launcher;
using Words = std::vector<std::string>;

Stack under_main(Stack frames) {
    frames.insert(frames.end(), {{"main", "app"}, {"__libc_start_main", "libc.so.6"}, {"_start", "app"}});
    return frames;
}

TEST_CASE("a name loses its types") {
    CHECK(plain_name("_ZNK3app6SolverIdE4stepERKSt6vectorIiSaIiEE.cold") == "app::Solver::step");
    CHECK(plain_name("_ZN3app3sumIdEET_S1_") == "app::sum");
    CHECK(plain_name("_ZN3app4GridclEi") == "app::Grid::operator()");
    CHECK(plain_name("_ZN12_GLOBAL__N_14loadEv") == "load");
    CHECK(plain_name("read@@GLIBC_2.2.5") == "read");
}

TEST_CASE("polling inside a library is one place") {
    const Frame entry{"PMPI_Barrier", "libmpi.so.40"}, caller{"step", "app", "/src/app.c", 7};
    const Whereabouts group =
        fold({under_main({{"sched_yield", "libc.so.6"}, {"", "libopen-pal.so.40"}, entry, caller}),
              under_main({{"uct_mm_iface_progress", "libuct.so.0"}, entry, caller})},
             {});
    CHECK(frame_texts(group.frames) == Words{"MPI_Barrier", "step (app.c:7)", "main"});
    CHECK((group.waits && !group.moving));
}

TEST_CASE("a loop of the program's own around a test is one place") {
    const Frame loop{"drain", "app"};
    const Whereabouts group = fold(
        {under_main({{"usleep", "libc.so.6"}, loop}), under_main({{"MPI_Test", "libmpich.so.12"}, loop})},
        {});
    CHECK(frame_texts(group.frames) == Words{"MPI_Test", "drain", "main"});
    CHECK((group.waits && !group.moving));
}

TEST_CASE("a rank that moves is shown with the callers that its samples share") {
    const Whereabouts group = fold({under_main({{"dot", "app"}, {"solve", "app", "a.c", 3}}),
                                    under_main({{"axpy", "app"}, {"solve", "app", "a.c", 4}})},
                                   {});
    CHECK(frame_texts(group.frames) == Words{"solve (a.c)", "main"});
    CHECK((group.moving && !group.waits));
}

TEST_CASE("torch's collectives are named as the script calls them") {
    const std::string c10d = "/lib/torch/distributed/distributed_c10d.py";
    const Whereabouts group = fold({}, {{{"all_reduce", "", c10d, 9},
                                         {"wrapper", "", "/lib/torch/distributed/c10d_logger.py", 2},
                                         {"step", "", "train.py", 93}}});
    CHECK(frame_texts(group.frames) == Words{"all_reduce", "step (train.py:93)"});
    CHECK(group.waits);
}

TEST_CASE("Python code that a library has called does not wait") {
    const Folded hook = fold_native(
        {{"_PyEval_EvalFrameDefault", "python3"}, {"c10d::Reducer::run_comm_hook", "libtorch_cpu.so"}});
    CHECK(hook.wait == Wait::nothing);
}

TEST_CASE("MPI waits for ranks, even while it is in the GPU's driver") {
    const Frame driver{"cuEventQuery", "libcuda.so.1"};
    CHECK(fold_native(under_main({driver, {"PMPI_Wait", "libmpi.so.40"}})).wait == Wait::ranks);
    CHECK(fold_native(under_main({driver, {"c10d::Work::wait", "libtorch_cpu.so"}})).wait == Wait::gpu);
}

TEST_CASE("only the callers' variables tell one call from the next") {
    const auto fingerprint = [](std::uint64_t inside, std::uint64_t caller) {
        return fold_native(under_main({{.function = "MPI_Barrier", .module = "libmpi.so", .content = inside},
                                       {.function = "step", .module = "app", .content = caller}}))
            .fingerprint;
    };
    CHECK(fingerprint(1, 7) == fingerprint(2, 7));
    CHECK(fingerprint(1, 7) != fingerprint(1, 8));
}

}  // namespace folding_test
