#include "hub/records.hpp"

#include "job/secrets.hpp"

namespace rankrun::launcher {
namespace {

Record about_rank(const char* event, ProcId id, Record::Values values) {
    if (id.job > 0) values.emplace(values.begin(), "job", id.job);
    values.emplace(values.begin(), "rank", id.rank);
    return {event, std::move(values)};
}

}  // namespace

Record record_of(const Launch& launch, const HubOptions& options) {
    if (launch.job > 0) {
        return {"job_spawned",
                {{"job", launch.job},
                 {"ranks", launch.layout.ranks},
                 {"command", masked(launch.spawned.apps.front().command)},
                 {"parent_job", launch.parent.job},
                 {"parent_rank", launch.parent.rank}}};
    }
    if (launch.attempt > 0)
        return {"job_restarted", {{"attempt", launch.attempt}, {"ranks", launch.layout.ranks}}};
    return {"job_started",
            {{"job_id", launch.job_id},
             {"ranks", launch.layout.ranks},
             {"nodes", launch.layout.hosts},
             {"command", masked(options.apps.front().command)}}};
}

Record record_of(const RankStarted& started, const std::string& host, int attempt) {
    return about_rank("rank_started", {started.job, started.rank},
                      {{"pid", started.pid},
                       {"host", host},
                       {"gpus", started.gpus},
                       {"attempt", attempt},
                       {"cpus", started.cpus},
                       {"numa", started.numa},
                       {"nics", started.nics},
                       {"gpu_uuids", started.gpu_uuids}});
}

Record record_of(const RankEnded& ended) {
    const Usage usage = ended.usage.value_or(Usage{});
    const auto if_known = [&ended](auto value) {
        return ended.usage ? Record::Value(value) : Record::Value();
    };
    return about_rank("rank_exited", ended.id(),
                      {{"code", ended.exit_code},
                       {"wall_seconds", static_cast<double>(ended.milliseconds) / 1e3},
                       {"user_seconds", if_known(static_cast<double>(usage.user_microseconds) / 1e6)},
                       {"system_seconds", if_known(static_cast<double>(usage.system_microseconds) / 1e6)},
                       {"max_rss_bytes", if_known(usage.max_rss_bytes)},
                       {"max_gpu_bytes", Record::or_null(ended.max_gpu_bytes)}});
}

Record record_of(const Failure& failure, ProcId id) {
    return about_rank("rank_failed", id,
                      {{"host", failure.host},
                       {"reason", reason_name(failure.reason)},
                       {"code", failure.code},
                       {"detail", failure.headline}});
}

Record record_of(const GpuChanged& change, const std::string& host) {
    return {change.healthy ? "gpu_healed" : "gpu_failed",
            {{"gpu", change.gpu}, {"host", host}, {"detail", change.reason}}};
}

Record record_of_node(const char* event, const std::string& host, const std::string& detail) {
    return {event, {{"host", host}, {"detail", detail}}};
}

Record record_of(const control::Epoch& epoch) {
    std::vector<int> members;
    for (const control::Member& member : epoch.members) members.push_back(member.rank);
    return {"epoch",
            {{"epoch", static_cast<int>(epoch.epoch)},
             {"ranks", static_cast<int>(members.size())},
             {"members", members}}};
}

}  // namespace rankrun::launcher
