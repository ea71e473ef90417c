#include "start/key_file.hpp"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/files.hpp"
#include "os/random.hpp"
#include "os/system_error.hpp"
#include "wire/handshake.hpp"

namespace rankrun::launcher {
namespace {

// Nodes that share the folder may all do this at once. A link is made whole, and by only one of them.
void make_key(const std::filesystem::path& file) {
    os::make_private_folders(file.parent_path());
    const std::string draft = file.string() + '.' + os::random_hex(12);
    os::publish_file(draft, os::random_hex(64) + '\n');
    const int code = ::link(draft.c_str(), file.c_str()) == 0 ? 0 : errno;
    ::unlink(draft.c_str());
    if (code != 0 && code != EEXIST) throw os::SystemError("cannot make " + file.string(), code);
}

std::string read_key(const std::string& file) {
    constexpr std::size_t kLongest = 4096;
    if (::access(file.c_str(), F_OK) != 0) make_key(file);
    std::string secret = os::read_private_file(file, kLongest).value_or("");
    struct stat status {};
    if (::stat(file.c_str(), &status) != 0 || (status.st_mode & 077) != 0)
        throw Error(file + " is open to other users; give it mode 600, or remove it");
    secret.erase(secret.find_last_not_of(" \t\r\n") + 1);
    if (secret.size() < wire::kShortestToken)
        throw Error(fmt::format("{} holds fewer than {} characters; remove it", file, wire::kShortestToken));
    return secret;
}

}  // namespace

SharedKey shared_key(const os::Environment& environment) {
    if (const std::string token = environment.text("RANKRUN_TOKEN"); !token.empty()) {
        wire::check_token_length(token, "RANKRUN_TOKEN");
        return {token, "RANKRUN_TOKEN"};
    }
    const std::string home = environment.text("HOME"), file = home + "/.config/rankrun/key";
    try {
        if (home.empty()) throw Error("HOME is not set");
        return {read_key(file), file};
    } catch (const Error& error) {
        throw Error(fmt::format("the nodes need a key: {}; or set RANKRUN_TOKEN to the same secret on each",
                                error.what()));
    }
}

}  // namespace rankrun::launcher
