// Drives the env backend's store with strangers and with holders of the token who send anything at all.
// It must not throw, admit a stranger, or end a round without a share for every rank.

#include <fuzzer/FuzzedDataProvider.h>

#include <array>
#include <cstdlib>

#include "backends/store.hpp"
#include "wire/codec.hpp"

namespace {

using namespace rankrun;
using namespace rankrun::bootstrap::store;

constexpr int kSize = 3;
constexpr int kConnections = 4;

void show_token(Store& store, int id) {
    wire::Handshake client(wire::Handshake::Role::client, kService, kVersion, "secret");
    for (std::optional message = client.greeting(); message;) {
        store.receive(id, wire::frame(*message));
        message = client.receive(store.peer(id).outbox.back()->substr(4));
    }
}

std::string next_bytes(FuzzedDataProvider& input) {
    const auto small = [&] { return input.ConsumeIntegralInRange(-1, kSize); };
    switch (input.ConsumeIntegralInRange(0, 4)) {
        case 0: return input.ConsumeRandomLengthString();
        case 1: return wire::frame(input.ConsumeRandomLengthString());
        case 2: return wire::frame(wire::encode(Request(Enter{small(), small(), ""})));
        case 3: return wire::frame(wire::encode(Request(Contribute{input.ConsumeRandomLengthString(8)})));
        default:
            return wire::frame(wire::encode(Request(GiveUp{static_cast<std::uint32_t>(small()), "1 s"})));
    }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    FuzzedDataProvider input(data, size);
    Store store({kSize, "", "secret", "rank", "here"});
    store.contribute("");
    std::array<bool, kConnections> open{};
    while (input.remaining_bytes() > 0) {
        const int id = input.ConsumeIntegralInRange(0, kConnections - 1);
        const bool each = id == 0;
        if (!open[id]) {
            store.open(id);
            if (!each) show_token(store, id);
        }
        store.receive(id, next_bytes(input));
        if (each && store.peer(id).rank >= 0) std::abort();
        open[id] = input.ConsumeIntegralInRange(0, 7) != 7;
        if (!open[id]) store.close(id);

        if (const auto outcome = store.conclude()) {
            if (outcome->kind != bootstrap::Outcome::Kind::done) break;
            if (outcome->shares.size() != kSize) std::abort();
            store.contribute("");
        }
    }
    return 0;
}
