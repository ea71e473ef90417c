// The start method for launchers that the user starts by hand, one on each node. It applies when the command
// line has --node-rank, a range of nodes in -N, or torchrun's --nnodes.
#include "start/launcher.hpp"
#include "start/slurm/step.hpp"
#include "start/slurm/step_meeting.hpp"

namespace rankrun::launcher {
namespace {

class ByHand : public LocalLauncher {
public:
    ByHand(const JobSpec& spec, const Surroundings& here, const char* reason)
        : LocalLauncher(spec, here.environment, "joined", reason) {
        role.launcher = spec.rendezvous.node_rank.value_or(0);
        role.launchers = *spec.node_rules.most;
        role.has_own_console = true;
        if (spec.rendezvous.endpoint.empty() && !spec.is_open())
            backend_ = backend_options(spec, spec.rendezvous, role, environment_);
    }

private:
    Rendezvous rendezvous() override {
        if (backend_)
            return meet_through_backend(*backend_, spec_.rendezvous, role, environment_, /*one_host=*/false);
        os::Environment with_key = environment_;
        const bool needs_key = !spec_.rendezvous.endpoint.empty() || !spec_.rendezvous.address.empty();
        if (const std::string secret = needs_key ? secret_of_step(spec_, environment_) : ""; !secret.empty())
            with_key.set("RANKRUN_TOKEN", secret);
        return meet_at_server(spec_, spec_.rendezvous, role, with_key);
    }

    Layout foresee_layout(const Offer& own) const override { return own_layout(spec_, role, {}, own); }

    std::optional<bootstrap::Options> backend_;
};

}  // namespace

std::unique_ptr<StartMethod> start_by_hand(const JobSpec& spec, const Surroundings& here) {
    if (!spec.rendezvous.endpoint.empty()) return std::make_unique<ByHand>(spec, here, "--nnodes was given");
    if (spec.is_open()) return std::make_unique<ByHand>(spec, here, "-N has a range");
    return spec.rendezvous.node_rank ? std::make_unique<ByHand>(spec, here, "--node-rank was given")
                                     : nullptr;
}

}  // namespace rankrun::launcher
