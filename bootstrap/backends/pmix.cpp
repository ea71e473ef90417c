// The pmix backend. A round consists of a put, a commit, a fence that collects data, and gets.
//
// A fence may report success although a rank has died, so a round only succeeds once every rank's share has
// been read.

#include <fmt/core.h>

#include "backends/backends.hpp"
#include "backends/pmix_client.hpp"
#include "wire/codec.hpp"

namespace rankrun::bootstrap {
namespace {

// Up to this job size, every rank reads every share itself. A collecting fence leaves the data in the server,
// and with PMIx's hash store each get is a round trip to the server. In larger jobs, rank 0 therefore reads
// all shares and republishes them as one value. That costs one more fence and saves about size * size gets.
constexpr int kLargestDirectJob = 8;

std::vector<std::string> fetch_shares(Identity self, const std::string& key, const std::string& mine) {
    std::vector<std::string> shares;
    shares.reserve(self.size);
    for (int rank = 0; rank < self.size; ++rank) {
        shares.push_back(rank == self.rank ? mine : pmix::fetch(rank, key));
    }
    return shares;
}

std::vector<std::string> pmix_round(Identity self, const std::string& key, const std::string& mine) {
    pmix::publish(key, mine);
    pmix::fence();
    if (self.size <= kLargestDirectJob) return fetch_shares(self, key, mine);

    const std::string relay_key = key + ".all";
    std::vector<std::string> shares;
    if (self.rank == 0) {
        shares = fetch_shares(self, key, mine);
        const std::string all = wire::encode(shares);
        pmix::publish(relay_key, all.size() <= kShareLimit ? all : wire::encode(std::vector<std::string>()));
    }
    pmix::fence();
    if (self.rank != 0) shares = wire::decode<std::vector<std::string>>(pmix::fetch(0, relay_key));
    return shares.empty() ? fetch_shares(self, key, mine) : shares;
}

class PmixTransport final : public Transport {
public:
    PmixTransport(Identity self, std::string member) : self_(self), member_(std::move(member)) {}

    // A launcher finalizes PMIx here, not at exit: it may end with _exit, and Slurm kills a step whose PMIx
    // client exits without finalizing.
    ~PmixTransport() override {
        if (member_ != Options().member) pmix::detach();
    }

    Identity identity() const override { return self_; }

    std::vector<std::string> exchange(std::string share, const Wait& wait) override {
        // PMIx clients cache the values that they have read, so every round needs a new key.
        const std::string key = fmt::format("rankrun.{}.{}", member_, pmix::next_round());
        const auto shares = std::make_shared<std::vector<std::string>>();
        const auto work = [shares, key, self = self_, mine = std::move(share)] {
            *shares = pmix_round(self, key, mine);
        };
        std::string failure;
        try {
            if (pmix::run(work, wait)) return std::move(*shares);
        } catch (const Interrupted&) {
            throw;
        } catch (const Error& error) {
            failure = error.what();
        }

        const auto missing = pmix::ranks_without(key, wait.another(kDiagnosisTime));
        if (!failure.empty()) {
            if (missing.empty()) throw Error(failure);
            throw Error(
                fmt::format("{} left or never arrived ({})", name_members(member_, missing), failure));
        }
        if (missing.empty()) throw Timeout(fmt::format("a PMIx fence did not end within {}", wait.limit()));
        // Once one node has left a step, Slurm can stall the answers of the remaining nodes, so some ranks
        // that seem to be missing may only be unreachable.
        throw Timeout(fmt::format("{} at the PMIx fence{}", never_arrived(member_, missing, wait.limit()),
                                  missing.size() > 1 ? ", or cannot be reached" : ""));
    }

private:
    Identity self_;
    std::string member_;
};

bool names_pmix_server(const os::Environment& environment) {
    const auto address = environment.entries().lower_bound("PMIX_SERVER_URI");
    return environment.has("PMIX_NAMESPACE") && environment.has("PMIX_RANK") &&
           address != environment.entries().end() && address->first.starts_with("PMIX_SERVER_URI");
}

// Returns the size of the PMIx server's job, if its launcher's variables give it. Asking the server instead
// would make all child processes of a rank connect as that rank.
std::optional<long long> size_at_server(const os::Environment& environment, bool slurms) {
    if (slurms) return environment.number("SLURM_STEP_NUM_TASKS");
    if (const auto size = environment.number("OMPI_COMM_WORLD_SIZE")) return size;
    return environment.has("RANKRUN_LOCAL_RANK") ? environment.number("RANKRUN_NRANKS") : std::nullopt;
}

std::string inner_launcher(const Place& place, long long server_size) {
    return fmt::format("{} describe a job of {}, and the PMIx server one of {}", place.source,
                       place.identity.size, server_size);
}

}  // namespace

Choice offer_pmix(const Situation& situation) {
    const os::Environment& environment = situation.environment;
    if (!names_pmix_server(environment)) {
        return decline(situation.forced ? "no PMIx server is offered; use rankrun, mpirun or srun --mpi=pmix"
                                        : "no PMIx server is offered");
    }
    if (!situation.process.pmix_failure.empty()) return decline(situation.process.pmix_failure);
    const bool slurms = environment.text("PMIX_NAMESPACE").starts_with("slurm.pmix.");
    if (slurms && environment.has("SLURM_JOB_ID") &&
        !(has_pmix_of_step(environment) && place_in_step(environment, situation.process))) {
        return decline("the PMIX_* variables are of a Slurm step that this process is no task of");
    }

    Choice choice{"pmix", slurms ? "the Slurm step has a PMIx server" : "a PMIx server is offered"};
    if (situation.forced) return choice;
    choice.place =
        situation.options.identity ? situation.place() : place_from_launcher(environment, situation.process);
    if (!choice.place && environment.has("RANKRUN_LOCAL_RANK")) choice.place = situation.place();
    const auto size = size_at_server(environment, slurms);
    if (choice.place && size && *size != choice.place->identity.size) {
        return decline(inner_launcher(*choice.place, *size));
    }
    return choice;
}

std::unique_ptr<Transport> open_pmix(const Choice& choice, const Options& options) {
    const Identity self = pmix::attach(Wait(options.timeout, options.interrupted));
    if (choice.place && choice.place->identity.size != self.size) {
        pmix::detach();
        throw PmixUnusable(inner_launcher(*choice.place, self.size));
    }
    return std::make_unique<PmixTransport>(self, options.member);
}

}  // namespace rankrun::bootstrap
