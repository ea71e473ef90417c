// Lets one user's concurrent jobs on a host avoid each other's GPUs and cores.
//
// A claim is advice: a job that finds nothing free shares, as it would without claims.
#pragma once

#include <rankrun/placement/plan.hpp>

#include "ranks/claim_board.hpp"

namespace rankrun::launcher {

/// Returns the request for a job that has the host to itself, and runs one rank for each GPU.
placement::Request for_whole_host(placement::Request request);

class Claims {
public:
    explicit Claims(std::string private_folder) : board_(std::move(private_folder), "claim") {}

    /// Makes a plan and claims what it uses. If `may_move` is set, the plan avoids what other jobs have
    /// claimed, except for GPUs and CPUs that the request names. It may narrow `request.gpu_list` to do so.
    placement::Plan plan(const placement::Machine& machine, placement::Request& request, bool may_move);

private:
    ClaimBoard board_;
};

}  // namespace rankrun::launcher
