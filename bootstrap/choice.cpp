// The table of backends, the choice among them, and connect().

#include "choice.hpp"

#include <fmt/core.h>
#include <array>

#include "backends/backends.hpp"

namespace rankrun::bootstrap {
namespace {

struct BackendRow {
    std::string_view name;
    Choice (*offer)(const Situation&);
    std::unique_ptr<Transport> (*open)(const Choice&, const Options&);
};

// The backends in order of preference. The first that applies is used.
constexpr std::array kBackends{
    BackendRow{"pmix", offer_pmix, open_pmix},
    BackendRow{"file", offer_file, open_file},
    BackendRow{"env", offer_env, open_env},
    BackendRow{"slurm", offer_slurm, nullptr},
};

const BackendRow& row_named(std::string_view name) {
    std::string names;
    for (const BackendRow& row : kBackends) {
        if (row.name == name) return row;
        names += fmt::format("{}, ", row.name);
    }
    throw Error(fmt::format("there is no bootstrap backend '{}'; choose from {}or auto", name, names));
}

Choice alone(const Situation& situation) {
    constexpr std::string_view kWayOut =
        "start the job with rankrun, srun or mpirun, or set RANKRUN_COORD_DIR to a folder that all ranks "
        "share";
    const std::string& failure = situation.process.pmix_failure;
    const auto place = situation.place();
    if (place && place->identity.size > 1) {
        throw Error(fmt::format("{} make this {} {} of {}, but nothing says how to reach the others ({}); {}",
                                place->source, situation.options.member, place->identity.rank,
                                place->identity.size, offer_pmix(situation).reason, kWayOut));
    }
    if (place) return {"single", fmt::format("{} describe a job of one", place->source), place};
    if (!failure.empty()) {
        throw Error(fmt::format("{}; to run alone, unset the PMIX_* variables; else {}", failure, kWayOut));
    }
    return {"single", "there is no sign of a launcher or of peers", Place{}};
}

class SingleTransport final : public Transport {
public:
    Identity identity() const override { return {}; }
    std::vector<std::string> exchange(std::string share, const Wait& /*wait*/) override { return {share}; }
};

std::unique_ptr<Backend> open_choice(const Choice& choice, const Options& options) {
    auto transport = choice.backend == "single" ? std::make_unique<SingleTransport>()
                                                : row_named(choice.backend).open(choice, options);
    return make_backend(choice.backend, std::move(transport), options);
}

}  // namespace

std::optional<Place> Situation::place() const {
    if (const auto& given = options.identity) {
        if (given->rank < 0 || given->rank >= given->size || given->size > kLargestJob) {
            throw Error(fmt::format("there is no {} {} in a job of {}; sizes are from 1 to {}",
                                    options.member, given->rank, given->size, kLargestJob));
        }
        return Place{*given, "the caller's options", options.job};
    }
    auto place = place_from_launcher(environment, process);
    return place ? place : place_in_step(environment, process);
}

Place Situation::required_place(std::string_view backend) const {
    if (auto found = place()) return *found;
    throw Error(
        fmt::format("the {} backend does not know which rank this is; set RANKRUN_RANK and "
                    "RANKRUN_NRANKS, or start the job with a launcher",
                    backend));
}

Choice choose(const os::Environment& environment, const Options& options, const Process& process) {
    const bool by_caller = !options.backend.empty() && options.backend != "auto";
    const std::string name = by_caller ? options.backend : environment.text("RANKRUN_BACKEND");
    const Situation situation{environment, options, process, !name.empty() && name != "auto"};
    if (situation.forced) {
        Choice choice = row_named(name).offer(situation);
        const std::string asked =
            by_caller ? fmt::format("the {} backend was asked for", name) : "RANKRUN_BACKEND is " + name;
        if (choice.backend.empty()) throw Error(fmt::format("{}, but {}", asked, choice.reason));
        choice.reason = fmt::format("{}, and {}", asked, choice.reason);
        return choice;
    }
    for (const BackendRow& row : kBackends) {
        if (Choice choice = row.offer(situation); !choice.backend.empty()) return choice;
    }
    return alone(situation);
}

std::unique_ptr<Backend> connect(const Options& options) {
    const auto environment = os::Environment::current();
    auto process = Process::current(environment);
    try {
        return open_choice(choose(environment, options, process), options);
    } catch (const PmixUnusable& error) {
        process.pmix_failure = error.what();
    }
    return open_choice(choose(environment, options, process), options);
}

}  // namespace rankrun::bootstrap
