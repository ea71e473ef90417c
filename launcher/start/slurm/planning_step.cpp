#include "start/slurm/planning_step.hpp"

#include <fmt/core.h>

#include "hub/mapping.hpp"
#include "io/console.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "os/text.hpp"
#include "ranks/spawn.hpp"
#include "start/dry_run.hpp"
#include "start/job_transfer.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

// The plan is printed in short, marked lines, which srun neither splits nor mixes with its own messages.
constexpr std::string_view kPlanMark = "rankrun-plan ";
constexpr std::size_t kPlanPiece = 400;

template <class Message>
std::vector<Message> gather_all(bootstrap::Backend& meeting, const Message& own) {
    const std::string bytes = wire::encode(own);
    std::vector<Message> all;
    for (const bootstrap::Bytes& each : meeting.allgather(std::as_bytes(std::span(bytes))))
        all.push_back(wire::decode<Message>({reinterpret_cast<const char*>(each.data()), each.size()}));
    return all;
}

// A launcher that fails still takes part in every exchange, so that the others are not left waiting for it.
ShownPlan plan_together(const JobSpec& spec, const Role& role, const bootstrap::Options& backend,
                        const os::Environment& inherited) {
    const auto meeting = role.launchers > 1 ? bootstrap::connect(backend) : nullptr;
    const auto gather = [&meeting]<class Message>(const Message& own) {
        return meeting ? gather_all(*meeting, own) : std::vector{own};
    };
    ShownPlan own{.warnings = role.warnings};
    const auto attempt = [&own](const auto& work) {
        try {
            work();
        } catch (const std::runtime_error& error) {
            own.error = fmt::format("on {}: {}", host_name(), error.what());
        }
    };
    std::optional<Placer> placer;
    std::optional<Offer> offer;
    attempt([&] { offer = placer.emplace(spec.apps, spec.layout, spec.placement, role, inherited).offer(); });
    std::vector<Offer> offers;
    for (const std::optional<Offer>& each : gather(offer)) {
        if (each) offers.push_back(*each);
    }
    attempt([&] {
        if (std::ssize(offers) < role.launchers) return;
        const Launch launch{.layout = lay_out_without_spares(spec, offers)};
        own.add(plan_of_node(spec, role, inherited, *placer, launch,
                             node_of_launcher(launch.layout, role.launcher)));
    });
    ShownPlan whole;
    for (const ShownPlan& each : gather(own)) whole.add(each);
    return whole;
}

ShownPlan ask_the_nodes(JobSpec spec, const StepRequest& request, const os::Environment& inherited) {
    constexpr auto kPatience = std::chrono::seconds(60);
    spec.program.stdin_rank.reset();
    spec.timeouts.startup = std::min<Duration>(spec.timeouts.startup, kPatience);
    SrunCommand command = srun_command(spec, request, inherited, "rankrun-plan");
    command.argv.insert(command.argv.begin() + 1, "--immediate=3");
    const CommandResult result =
        run_command(command.argv, command.environment, spec.timeouts.startup + std::chrono::seconds(5));
    std::string hex, cause = "it gave no answer";
    for (const std::string& line : os::split(result.output, '\n')) {
        const auto mark = line.find(kPlanMark);
        if (mark == std::string::npos) {
            cause = printable(line);
        } else {
            hex += printable(line.substr(mark + kPlanMark.size()));
        }
    }
    if (result.code == 0 && !hex.empty()) return wire::decode<ShownPlan>(from_hex(hex));
    return {.warnings = {"the plan lacks its ranks, since a step to ask the nodes failed: " + cause}};
}

}  // namespace

std::string dry_run_in_allocation(const JobSpec& spec, const StepRequest& request,
                                  const os::Environment& inherited) {
    JobSpec real = spec;
    real.start.dry_run = false;
    const SrunCommand command = srun_command(real, request, inherited, "rankrun");
    const ShownPlan plan = ask_the_nodes(spec, request, inherited);
    if (!plan.error.empty()) throw Error(plan.error);
    plan.say_warnings(spec);
    if (spec.start.json) return info::plan_json(plan.ranks, plan.note, command.argv);
    if (!plan.ranks.empty()) write_fully(STDERR_FILENO, info::plan_table(plan.ranks));
    return quoted(command.argv) + '\n';
}

std::string plan_as_launcher_of_step(const JobSpec& spec, const Role& role, const bootstrap::Options& backend,
                                     const os::Environment& inherited) {
    const std::string bytes = wire::encode(plan_together(spec, role, backend, inherited));
    std::string lines;
    for (std::size_t at = 0; role.launcher == 0 && at < bytes.size(); at += kPlanPiece)
        lines.append(kPlanMark)
            .append(to_hex(std::string_view(bytes).substr(at, kPlanPiece)))
            .append(1, '\n');
    return lines;
}

}  // namespace rankrun::launcher
