#include "start/slurm/planning_step.hpp"

#include <fmt/core.h>

#include "hub/layout.hpp"
#include "hub/mapping.hpp"
#include "io/console.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "os/text.hpp"
#include "ranks/spawn.hpp"
#include "start/dry_run.hpp"
#include "start/meeting.hpp"
#include "start/slurm/relay.hpp"
#include "start/slurm/srun_command.hpp"
#include "start/surroundings.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

// In short lines, which srun does not break or mix with its own words.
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

// A launcher that fails goes on to each exchange, so that the others need not wait for it.
ShownPlan plan_together(const JobSpec& spec, const Context& context, const os::Environment& inherited) {
    const auto meeting = context.launchers > 1 ? bootstrap::connect(meeting_options(spec, context)) : nullptr;
    const auto gather = [&meeting]<class Message>(const Message& own) {
        return meeting ? gather_all(*meeting, own) : std::vector{own};
    };
    ShownPlan own{.warnings = context.warnings};
    const auto attempt = [&own](const auto& work) {
        try {
            work();
        } catch (const std::runtime_error& error) {
            own.error = fmt::format("on {}: {}", host_name(), error.what());
        }
    };
    std::optional<Placer> placer;
    std::optional<Offer> offer;
    attempt(
        [&] { offer = placer.emplace(spec, context, inherited, gpus_allowed_by_slurm(inherited)).offer(); });
    std::vector<Offer> offers;
    for (const std::optional<Offer>& each : gather(offer)) {
        if (each) offers.push_back(*each);
    }
    attempt([&] {
        if (std::ssize(offers) < context.launchers) return;
        const Launch launch{.layout = lay_out_without_spares(spec, offers)};
        own.add(plan_of_seat(spec, context, inherited, *placer, launch,
                             seat_of_launcher(launch.layout, context.launcher)));
    });
    ShownPlan whole;
    for (const ShownPlan& each : gather(own)) whole.add(each);
    return whole;
}

ShownPlan ask_the_nodes(JobSpec spec, const Context& context, const os::Environment& inherited) {
    constexpr auto kPatience = std::chrono::seconds(60);
    spec.stdin_rank.reset();
    spec.startup_timeout = std::min<Duration>(spec.startup_timeout, kPatience);
    SrunCommand command = srun_command(spec, context, inherited, "rankrun-plan");
    command.words.insert(command.words.begin() + 1, "--immediate=3");
    const CommandResult result =
        run_command(command.words, command.environment, spec.startup_timeout + std::chrono::seconds(5));
    std::string hex, cause = "it gave no answer";
    for (const std::string& line : os::split(result.output, '\n')) {
        const auto mark = line.find(kPlanMark);
        mark == std::string::npos ? cause = printable(line)
                                  : hex += printable(line.substr(mark + kPlanMark.size()));
    }
    if (result.code == 0 && !hex.empty()) return wire::decode<ShownPlan>(from_hex(hex));
    return {.warnings = {"the plan lacks its ranks, since a step to ask the nodes failed: " + cause}};
}

}  // namespace

std::string dry_run_in_allocation(const JobSpec& spec, const Context& context,
                                  const os::Environment& inherited) {
    JobSpec real = spec;
    real.dry_run = false;
    const SrunCommand command = srun_command(real, context, inherited, "rankrun");
    const ShownPlan plan = ask_the_nodes(spec, context, inherited);
    if (!plan.error.empty()) throw Error(plan.error);
    plan.say_warnings(spec);
    if (spec.json) return info::plan_json(plan.ranks, plan.note, command.words);
    if (!plan.ranks.empty()) write_fully(STDERR_FILENO, info::plan_table(plan.ranks));
    return quoted(command.words) + '\n';
}

std::string plan_as_launcher_of_step(const JobSpec& spec, const Context& context,
                                     const os::Environment& inherited) {
    const std::string bytes = wire::encode(plan_together(spec, context, inherited));
    std::string lines;
    for (std::size_t at = 0; context.launcher == 0 && at < bytes.size(); at += kPlanPiece)
        lines.append(kPlanMark)
            .append(to_hex(std::string_view(bytes).substr(at, kPlanPiece)))
            .append(1, '\n');
    return lines;
}

}  // namespace rankrun::launcher
