// Any bytes on a link decode to messages that survive a round trip, or give a ProtocolError.
#include <cstdlib>

#include "link/messages.hpp"
#include "wire/codec.hpp"
#include "wire/frames.hpp"

namespace {

template <class Message>
void round_trip(std::string_view bytes) {
    using namespace rankrun::wire;
    std::string encoded;
    try {
        encoded = encode(decode<Message>(bytes));
    } catch (const rankrun::ProtocolError&) {
        return;
    }
    if (encoded.size() != bytes.size() || encode(decode<Message>(encoded)) != encoded) std::abort();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace rankrun::launcher;
    const std::string_view input(reinterpret_cast<const char*>(data), size);
    rankrun::wire::FrameReader frames(4096);
    frames.feed(rankrun::wire::frame(input));
    frames.feed(input);
    try {
        while (const auto payload = frames.next()) {
            round_trip<Upward>(*payload);
            round_trip<Downward>(*payload);
        }
    } catch (const rankrun::ProtocolError&) {
        return 0;
    }
    return 0;
}
