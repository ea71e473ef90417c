#include "ranks/output/route.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace rankrun::launcher {
namespace {

const char* stream_name(int stream) {
    return stream == STDOUT_FILENO ? "stdout" : "stderr";
}

Route route_of(const RankWords& words, int stream) {
    const auto& [spec, launch, seat, rank, plan] = words;
    Route route{.shown = spec.output_ranks.has({launch.job, rank})};
    if (launch.attempt > 0 && launch.job == 0) route.mark = fmt::format("attempt {}", launch.attempt);
    if (spec.open_mpi_tags)
        route.tag = fmt::format("[{},{}]<{}>:", launch.job + 1, rank, stream_name(stream));
    if (spec.open_mpi_files) {
        route.file = fmt::format("{}/{}/rank.{:0{}}/{}", words.output_dir(), launch.job + 1, rank,
                                 std::to_string(launch.layout.ranks).size(), stream_name(stream));
    } else if (!spec.output_dir.empty()) {
        route.file = words.output_dir() + '/' + rank_file_name({launch.job, rank}, stream);
    }
    if (spec.dialect != Dialect::torchrun || launch.job > 0) return route;

    const TorchRules& rules = spec.torch;
    const int local = seat.index_of(rank);
    const bool tees = rules.tee.has(local, stream), redirects = rules.redirects.has(local, stream);
    if (tees || redirects) {
        route.mark.clear();
        route.file = fmt::format("{}/{}_{}{}/attempt_{}/{}/{}.log", rules.log_dir,
                                 rules.run_id.empty() ? launch.job_id : rules.run_id, launch.job_id,
                                 seat.launcher, launch.attempt, local, stream_name(stream));
    }
    if (!spec.tag_output) route.tag = tees ? fmt::format("[{}{}]:", rules.role, local) : "";
    route.shown &= (tees || !redirects) &&
                   (rules.shown.empty() || std::count(rules.shown.begin(), rules.shown.end(), local) > 0);
    return route;
}

}  // namespace

std::array<Route, 2> routes_of(const RankWords& words) {
    return {route_of(words, STDOUT_FILENO), route_of(words, STDERR_FILENO)};
}

std::string rank_file_name(ProcId id, int stream) {
    return fmt::format("{}rank-{}.{}", id.job > 0 ? fmt::format("job-{}-", id.job) : "", id.rank,
                       stream == STDOUT_FILENO ? "out" : "err");
}

}  // namespace rankrun::launcher
