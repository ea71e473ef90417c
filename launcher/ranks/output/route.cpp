#include "ranks/output/route.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "job/placeholders.hpp"

namespace rankrun::launcher {
namespace {

const char* stream_name(int stream) {
    return stream == STDOUT_FILENO ? "stdout" : "stderr";
}

Route route_of(const OutputOptions& options, const RankArguments& arguments, int stream) {
    const auto& [program, launch, node, rank, plan, world] = arguments;
    Route route{.shown = options.shown.has({launch.job, rank})};
    if (launch.attempt > 0 && launch.job == 0) route.mark = fmt::format("attempt {}", launch.attempt);
    const int local = node.index_of(rank);
    if (options.timestamps && !options.tagged) route.tag = "";
    if (!options.tag_template.empty()) {
        route.tag = fill_template(options.tag_template, {{"rank", std::to_string(rank)},
                                                         {"local_rank", std::to_string(local)},
                                                         {"hostname", node.host},
                                                         {"role_name", options.logs.role}});
    }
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
    const bool tees = rules.tee.has(local, stream), redirects = rules.redirects.has(local, stream);
    route.shown &=
        (tees || !redirects) && (rules.shown.empty() || std::ranges::count(rules.shown, local) > 0);
    if (!options.tagged && !tees) route.tag = "";
    if (!tees && !redirects) return route;

    const std::string folder = fmt::format("{}/{}_{}{}/attempt_{}", rules.folder,
                                           rules.run_id.empty() ? launch.job_id : rules.run_id, launch.job_id,
                                           node.launcher, launch.attempt);
    route.mark.clear();
    route.file = fmt::format("{}/{}/{}.log", folder, local, stream_name(stream));
    if (!options.tagged && options.tag_template.empty())
        route.tag = fmt::format("[{}{}]:", rules.role, local);
    if (route.shown) route.filters = stream == STDOUT_FILENO ? rules.stdout_filters : rules.stderr_filters;
    if (!route.filters.empty())
        route.filtered_file = fmt::format("{}/filtered_{}.log", folder, stream_name(stream));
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
