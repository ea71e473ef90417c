// Any bytes, from a stranger or from an admitted client, are read or refused.
#include "rankrun/error.hpp"
#include "serve/pmix/parser.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    const std::uint32_t length = 6;
    std::string request(8, '\xff');
    request.append(reinterpret_cast<const char*>(&length), 4).append(4, '\0').append("n").append(5, '\0');

    for (const std::string& start : {request, std::string()}) {
        rankrun::launcher::PmixParser parser("n", 4);
        parser.read(start);
        try {
            parser.read({reinterpret_cast<const char*>(data), size});
            parser.read_replies({reinterpret_cast<const char*>(data), size});
        } catch (const rankrun::ProtocolError&) {
            continue;
        }
    }
    return 0;
}
