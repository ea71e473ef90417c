// The backends. Each has a function that says whether it applies, and, unless it only hands over to others,
// one that opens it. The table of them is in choice.cpp.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "choice.hpp"
#include "transport.hpp"

namespace rankrun::bootstrap {

struct Situation {
    const os::Environment& environment;
    const Options& options;
    const Process& process;
    bool forced = false;  ///< the backend was asked for by name

    /// The caller's word, else the innermost launcher's, else the step's.
    std::optional<Place> place() const;
    /// The same for a backend that cannot do without it.
    Place required_place(std::string_view backend) const;
};

/// A backend that does not apply gives a Choice with a reason and no `backend`.
inline Choice decline(std::string reason) {
    return {.reason = std::move(reason)};
}

/// The PMIx server cannot serve this process; another backend may.
class PmixUnusable : public Error {
public:
    using Error::Error;
};

Choice offer_pmix(const Situation& situation);
Choice offer_file(const Situation& situation);
Choice offer_env(const Situation& situation);
Choice offer_slurm(const Situation& situation);

std::unique_ptr<Transport> open_pmix(const Choice& choice, const Options& options);
std::unique_ptr<Transport> open_file(const Choice& choice, const Options& options);
std::unique_ptr<Transport> open_env(const Choice& choice, const Options& options);

/// Whether the PMIX_* variables are those that Slurm set for this very step.
bool has_pmix_of_step(const os::Environment& environment);

}  // namespace rankrun::bootstrap
