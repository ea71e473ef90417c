// Any bytes, cut anywhere, give whole replies or a ProtocolError. Each input is also tried as the body of a
// PMI-2 message, whose length a fuzzer would seldom get right, and from a stranger.
#include <fmt/core.h>
#include <cstdlib>

#include "../launcher/serve/scripted_peer.hpp"
#include "rankrun/error.hpp"
#include "serve/pmi/session.hpp"

namespace {

void feed(std::string_view input, std::optional<int> rank) {
    using namespace rankrun::launcher;
    ScriptedPeer peer;
    PmiJob job(peer.job);
    job.ranks_by_id[1] = 0;
    PmiSession session(peer, job, rank);
    try {
        for (const std::string_view piece :
             {input.substr(0, input.size() / 3), input.substr(input.size() / 3)}) {
            session.receive(piece);
            job.store.merge(job.store.share(true));
            peer.release_all({.names = {{"key", "a;b\n"}}});
        }
    } catch (const rankrun::ProtocolError&) {
        // What it sent before that must be whole too.
    }
    if (PmiReader().read(peer.sent + "cmd=end\n").back().command != "end") std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string_view input(reinterpret_cast<const char*>(data), size);
    feed(input, 1);
    feed(input, std::nullopt);
    feed(fmt::format("{:<6}cmd={};", size + 5, input), 1);
    return 0;
}
