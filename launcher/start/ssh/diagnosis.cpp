#include "start/ssh/diagnosis.hpp"

#include <fmt/core.h>
#include <array>

#include "job/exit_codes.hpp"
#include "job/wording.hpp"
#include "link/messages.hpp"
#include "start/ssh/messages.hpp"

namespace rankrun::launcher::ssh {

std::string diagnose(const std::string& said, int code, const std::string& program) {
    constexpr int kSshsOwnCode = 255;
    constexpr std::array<std::pair<const char*, const char*>, 7> kCauses{{
        {"Could not resolve hostname", "the name is unknown; check its spelling"},
        {"Connection refused", "ssh was refused; check that sshd runs there"},
        {"timed out", "ssh got no answer; check that it is up, and for a firewall"},
        {"No route to host", "ssh found no route to it; check that it is up"},
        {"Network is unreachable", "ssh found no route to it; check that it is up"},
        {"Host key verification failed", "its host key is not known, or has changed; log in by hand once"},
        {"Permission denied (",
         "ssh would need a password, or its key was refused; set up a key, as with ssh-copy-id"},
    }};
    for (const auto& [symptom, cause] : kCauses) {
        if (code == kSshsOwnCode && said.find(symptom) != std::string::npos) return cause;
    }
    if (said.find(fmt::format("unknown option '{}'", kRelayWord)) != std::string::npos)
        return fmt::format("its rankrun is of another version, older than {}; install the same everywhere",
                           kLinkVersion);
    const std::vector<std::string> lines = last_lines(said);
    const std::string last = lines.empty() ? "" : lines.back();
    // csh gives 1 where other shells give 127.
    if (last.find(program + ": No such file") != std::string::npos ||
        last.find("not found") != std::string::npos ||
        (code == kExitNotFound && last.find("shared libraries") == std::string::npos))
        return fmt::format("it has no rankrun at {}; install it at the same path", program);
    return fmt::format("ssh ended with code {}{}{}", code, last.empty() ? "" : ": ", last);
}

}  // namespace rankrun::launcher::ssh
