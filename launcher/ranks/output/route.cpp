#include "ranks/output/route.hpp"

#include <fmt/core.h>
#include <unistd.h>

namespace rankrun::launcher {
namespace {

const char* stream_name(int stream) {
    return stream == STDOUT_FILENO ? "stdout" : "stderr";
}

Route route_of(const OutputOptions& options, const RankArguments& arguments, int stream) {
    const auto& [program, launch, node, rank, plan] = arguments;
    Route route{.shown = options.shown.has({launch.job, rank})};
    if (launch.attempt > 0 && launch.job == 0) route.mark = fmt::format("attempt {}", launch.attempt);
    if (options.open_mpi_tags)
        route.tag = fmt::format("[{},{}]<{}>:", launch.job + 1, rank, stream_name(stream));
    if (options.open_mpi_files) {
        route.file = fmt::format("{}/{}/rank.{:0{}}/{}", output_folder(options, arguments), launch.job + 1,
                                 rank, std::to_string(launch.layout.ranks).size(), stream_name(stream));
    } else if (!options.folder.empty()) {
        route.file = output_folder(options, arguments) + '/' + rank_file_name({launch.job, rank}, stream);
    }
    if (launch.job > 0) return route;

    const LogFiles& rules = options.logs;
    const int local = node.index_of(rank);
    const bool tees = rules.tee.has(local, stream), redirects = rules.redirects.has(local, stream);
    if (tees || redirects) {
        route.mark.clear();
        route.file = fmt::format("{}/{}_{}{}/attempt_{}/{}/{}.log", rules.folder,
                                 rules.run_id.empty() ? launch.job_id : rules.run_id, launch.job_id,
                                 node.launcher, launch.attempt, local, stream_name(stream));
    }
    if (!options.tagged && rules.tee.any()) route.tag = tees ? fmt::format("[{}{}]:", rules.role, local) : "";
    route.shown &=
        (tees || !redirects) && (rules.shown.empty() || std::ranges::count(rules.shown, local) > 0);
    return route;
}

}  // namespace

std::array<Route, 2> routes_of(const OutputOptions& options, const RankArguments& arguments) {
    return {route_of(options, arguments, STDOUT_FILENO), route_of(options, arguments, STDERR_FILENO)};
}

std::string rank_file_name(ProcId id, int stream) {
    return fmt::format("{}rank-{}.{}", id.job > 0 ? fmt::format("job-{}-", id.job) : "", id.rank,
                       stream == STDOUT_FILENO ? "out" : "err");
}

}  // namespace rankrun::launcher
