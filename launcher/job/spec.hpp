// Everything that the user asked for. A JobSpec does not change once cli/ has built it. Apart from cli/, only
// start/ and agent/ may include this file; they pass each folder below them only the options that it needs.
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
    CompareRules compare;

    void fields(auto& io) {
        io(static_cast<HubOptions&>(*this), placement, program, variables, output, rendezvous, start,
           compare);
    }
};

}  // namespace rankrun::launcher
