// Any text gives an Error, or hosts whose names ssh cannot take for an option, and no shell for more than a
// word.
#include <cstdlib>

#include "cli/host_file.hpp"
#include "rankrun/error.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace rankrun::launcher;
    const std::string text(reinterpret_cast<const char*>(data), size);
    for (const bool as_file : {true, false}) {
        try {
            for (const Host& host :
                 as_file ? parse_host_file(text, "file").hosts : parse_host_list(text, 1)) {
                const bool harmless =
                    (host.name + host.user).find_first_of(" \t\r\n'\"`$;&|<>(){}*?\\") == std::string::npos;
                if (!harmless || host.name.empty() || host.name[0] == '-' || host.user.starts_with('-') ||
                    host.slots < 0)
                    std::abort();
            }
        } catch (const rankrun::Error&) {
            // It was refused.
        }
    }
    return 0;
}
