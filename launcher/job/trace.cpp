#include "job/trace.hpp"

#include <fmt/core.h>
#include <array>

#include "job/wording.hpp"

namespace rankrun::launcher {
namespace {

std::string signal_or_none(int signal) {
    return signal == 0 ? "none" : signal_name(signal);
}

const char* protocol_name(Protocol protocol) {
    return std::array{"PMIx", "PMI", "rrun"}.at(static_cast<std::size_t>(protocol));
}

struct Describe {
    using Text = std::string;

    Text operator()(const Offer& offer) const {
        return fmt::format("Offer host={} wanted={} gpu_slots={} tasks={}", offer.host, offer.wanted,
                           offer.gpu_slots, offer.tasks);
    }
    Text operator()(const RankStarted& started) const {
        return fmt::format("RankStarted job={} rank={} pid={}", started.job, started.rank, started.pid);
    }
    Text operator()(const RankEnded& ended) const {
        return fmt::format("RankEnded job={} rank={} code={}", ended.job, ended.rank, ended.code);
    }
    Text operator()(const FenceReached& fence) const {
        return fmt::format("FenceReached {} job={} count={}", protocol_name(fence.protocol), fence.job,
                           fence.count);
    }
    Text operator()(const Fence& fence) const {
        std::size_t bytes = 0;
        for (const std::string& piece : fence.data) bytes += piece.size();
        const bool whole = fence.members.size() == 1 && fence.members[0].rank == kEveryRank;
        return fmt::format("Fence {} ranks={} bytes={}{}", protocol_name(fence.protocol),
                           whole ? "all" : std::to_string(fence.members.size()), bytes,
                           fence.tag.empty() ? "" : " tag=" + fence.tag);
    }
    Text operator()(const ModexRequest& request) const {
        return fmt::format("ModexRequest asker={} id={} job={} rank={}", request.asker, request.id,
                           request.owner.job, request.owner.rank);
    }
    Text operator()(const ModexReply& reply) const {
        return fmt::format("ModexReply asker={} id={} bytes={}", reply.asker, reply.id,
                           reply.data ? std::to_string(reply.data->size()) : "none");
    }
    Text operator()(const Question& question) const {
        constexpr std::array kNames{"Publish", "Lookup", "Unpublish", "SpawnJob"};
        static_assert(kNames.size() == std::variant_size_v<Request>);
        return fmt::format("Question id={} job={} rank={} {}", question.id, question.asker.job,
                           question.asker.rank, kNames.at(question.request.index()));
    }
    Text operator()(const JobReady& ready) const {
        return fmt::format("JobReady job={} failed={}", ready.job, !ready.error.empty());
    }
    Text operator()(const FromRank& from) const {
        constexpr std::array kNames{"Hello", "Heartbeat", "Join", "Vote", "Stalled", "Leave"};
        static_assert(kNames.size() == std::variant_size_v<control::ToLauncher>);
        return fmt::format("FromRank rank={} {}", from.rank, kNames.at(from.message.index()));
    }
    Text operator()(const StopRequest& request) const {
        return fmt::format("StopRequest code={} signal={}", request.code, signal_or_none(request.signal));
    }
    Text operator()(const Notice& /*notice*/) const { return "Notice"; }
    Text operator()(const GpuChanged& change) const {
        return fmt::format("GpuChanged gpu={} healthy={}", change.gpu, change.healthy);
    }
    Text operator()(const Idle& /*idle*/) const { return "Idle"; }
    Text operator()(const QueryRequest& asked) const { return fmt::format("QueryRequest id={}", asked.id); }
    Text operator()(const QueryReply& reply) const {
        return fmt::format("QueryReply asker={} id={}", reply.asker, reply.id);
    }
    Text operator()(const RanksHung& hung) const { return "RanksHung " + ranks_text(hung.ranks); }
    Text operator()(const PortOpen& /*open*/) const { return "PortOpen"; }
    Text operator()(const Imports& /*imports*/) const { return "Imports"; }
    Text operator()(const TasksEnded& /*ended*/) const { return "TasksEnded"; }
    Text operator()(const Checked& checked) const {
        return fmt::format("Checked passed={}", checked.fault.empty());
    }

    Text operator()(const ReleaseTask& release) const {
        return fmt::format("ReleaseTask rank={}", release.rank);
    }
    Text operator()(const CheckNode& /*check*/) const { return "CheckNode"; }
    Text operator()(const OnlyServicesRun& /*only*/) const { return "OnlyServicesRun"; }
    Text operator()(const StopServices& /*stop*/) const { return "StopServices"; }
    Text operator()(const WarningMissed& /*missed*/) const { return "WarningMissed"; }
    Text operator()(const PassWarning& /*pass*/) const { return "PassWarning"; }
    Text operator()(const Launch& launch) const {
        return fmt::format("Launch job={} attempt={} ranks={} hosts={}", launch.job, launch.attempt,
                           launch.layout.ranks, launch.layout.hosts);
    }
    Text operator()(const Answer& answer) const {
        return fmt::format("Answer id={} done={}", answer.id, answer.done());
    }
    Text operator()(const StartJob& start) const { return fmt::format("StartJob job={}", start.job); }
    Text operator()(const JobOver& over) const { return fmt::format("JobOver job={}", over.job); }
    Text operator()(const RanksDied& died) const {
        return fmt::format("RanksDied ranks={}", died.ranks.size());
    }
    Text operator()(const Respawn& respawn) const { return fmt::format("Respawn rank={}", respawn.rank); }
    Text operator()(const KillRank& kill) const {
        return fmt::format("KillRank job={} rank={}", kill.job, kill.rank);
    }
    Text operator()(const TellRanks& tell) const {
        constexpr std::array kNames{"Welcome", "Revoke", "Epoch", "Verdict", "Finished"};
        static_assert(kNames.size() == std::variant_size_v<control::ToRank>);
        return fmt::format("TellRanks {}", kNames.at(tell.message.index()));
    }
    Text operator()(const StopRanks& stop) const {
        return fmt::format("StopRanks signal={} save_signal={}", signal_or_none(stop.signal),
                           signal_or_none(stop.save_signal));
    }
    Text operator()(const QueryOrder& order) const {
        return fmt::format("QueryOrder asker={} id={}", order.asker, order.id);
    }
    Text operator()(const Finish& finish) const { return fmt::format("Finish code={}", finish.code); }
};

}  // namespace

std::string trace_text(const Event& event) {
    return std::visit(Describe(), event);
}

std::string trace_text(const Order& order) {
    return std::visit(Describe(), order);
}

}  // namespace rankrun::launcher
