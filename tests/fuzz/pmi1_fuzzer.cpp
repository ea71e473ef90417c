// Any bytes, cut anywhere, give whole reply lines or a ProtocolError.
#include <cstdlib>

#include "rankrun/error.hpp"
#include "serve/pmi1_protocol.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace rankrun::launcher;
    const std::string_view input(reinterpret_cast<const char*>(data), size);
    Pmi1Store store("job", {});
    Pmi1Session session;
    try {
        for (const std::string_view piece : {input.substr(0, size / 3), input.substr(size / 3)}) {
            const Pmi1Session::Outcome outcome = session.receive(piece, store);
            if (!outcome.reply.empty() && !outcome.reply.ends_with('\n')) std::abort();
            if (outcome.entered_barrier) session.leave_barrier();
            store.merge(store.take_new());
        }
    } catch (const rankrun::ProtocolError&) {
        return 0;
    }
    return 0;
}
