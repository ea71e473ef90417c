// Any bytes, cut anywhere, give replies or a ProtocolError; and nothing is done for a client without the
// token.
#include <cstdlib>

#include "../launcher/serve/scripted_peer.hpp"
#include "rankrun/error.hpp"
#include "serve/rrun/session.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::string_view input(reinterpret_cast<const char*>(data), size);
    const std::string token = "5ec4e7";
    for (const bool admitted : {false, true}) {
        ScriptedPeer peer;
        rankrun::launcher::RrunSession session(peer, peer.job, token);
        try {
            if (admitted) session.receive("AUTH rank=0 nranks=5 token=" + token + '\n');
            session.receive(input.substr(0, size / 3));
            session.receive(input.substr(size / 3));
        } catch (const rankrun::ProtocolError&) {
            // The connection would be closed.
        }
        if (!admitted && session.rank() && input.find(token) == std::string_view::npos) std::abort();
        if (!session.rank() && !(peer.questions.empty() && peer.barriers.empty())) std::abort();
        peer.release_all({.names = {{"key", "value"}}});
    }
    return 0;
}
