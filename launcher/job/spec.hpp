// The whole request. It does not change once cli/ has made it. Only start/ and agent/ may include this; they
// hand each folder below them its own part.
#pragma once

#include "job/options.hpp"

namespace rankrun::launcher {

struct JobSpec : HubOptions {
    PlacementOptions placement;
    ProgramOptions program;
    EnvironmentOptions variables;
    OutputOptions output;
    RendezvousOptions rendezvous;
    StartOptions start;
    PairRules pairs;

    void fields(auto& io) {
        io(static_cast<HubOptions&>(*this), placement, program, variables, output, rendezvous, start, pairs);
    }
};

}  // namespace rankrun::launcher
