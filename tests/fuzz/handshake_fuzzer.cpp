// Whatever a stranger sends, to either end and at either step, the handshake never accepts it.

#include <cstdint>
#include <cstdlib>

#include "rankrun/error.hpp"
#include "wire/frames.hpp"
#include "wire/handshake.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace rankrun::wire;
    if (size == 0) return 0;
    const auto role = (data[0] & 1) != 0 ? Handshake::Role::client : Handshake::Role::server;
    Handshake handshake(role, "store", "1", "secret");
    if ((data[0] & 2) != 0) handshake.receive(Handshake(role, "store", "1", "guess").greeting());

    FrameReader frames(Handshake::kFrameLimit);
    frames.feed({reinterpret_cast<const char*>(data + 1), size - 1});
    try {
        while (const auto frame = frames.next()) handshake.receive(*frame);
    } catch (const rankrun::ProtocolError&) {
        // The right answer to garbage.
    }
    if (handshake.accepted()) std::abort();
    return 0;
}
