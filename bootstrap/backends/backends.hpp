// Declares the bootstrap backends. Each has an offer_*() function, which says whether the backend applies to
// this process, and an open_*() function, which connects. The slurm backend has no open_*() function because
// it only delegates to the others. The table of backends is in choice.cpp.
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
    bool forced = false;  ///< the backend was requested by name

    /// Returns this process's rank and job size, from the first source that has them: the caller's options,
    /// the innermost launcher's variables, or the Slurm step.
    std::optional<Place> place() const;
    /// Like place(), but throws Error if no source has them. `backend` is named in the message.
    Place required_place(std::string_view backend) const;
};

/// Returns the Choice of a backend that does not apply: it has a reason and an empty `backend`.
inline Choice decline(std::string reason) {
    return {.reason = std::move(reason)};
}

/// Thrown when the PMIx server cannot serve this process. connect() then tries the other backends.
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

/// Returns whether the PMIX_* variables are the ones that Slurm set for the current step.
bool has_pmix_of_step(const os::Environment& environment);

}  // namespace rankrun::bootstrap
