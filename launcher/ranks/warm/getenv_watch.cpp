// Is preloaded into a waiting interpreter, to see which variables the native code of its imports reads. It
// does so only while RANKRUN_WARM_WATCH is set. That holds a descriptor, to which the names are written, and
// then the patterns of the variables that must not be read. Reading one of those ends the process, before the
// library can act on it by joining a job or by opening a GPU.
#include <sys/socket.h>
#include <unistd.h>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace {

constexpr int kChannel = 19;  // see rankrun_standby.py

char* value_of(const char* name) {
    const std::size_t size = std::strlen(name);
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
        if (std::strncmp(*entry, name, size) == 0 && (*entry)[size] == '=') return *entry + size + 1;
    }
    return nullptr;
}

bool is_among(const char* name, const char* patterns) {
    while (*patterns == ' ') {
        const std::size_t size = std::strcspn(++patterns, " ");
        const bool is_prefix = size > 0 && patterns[size - 1] == '*';
        if (std::strncmp(name, patterns, is_prefix ? size - 1 : size) == 0 && (is_prefix || name[size] == 0))
            return true;
        patterns += size;
    }
    return false;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] char* getenv(const char* name) noexcept {
    if (const char* const watch = value_of("RANKRUN_WARM_WATCH")) {
        char* patterns = nullptr;
        const auto log = static_cast<int>(std::strtol(watch, &patterns, 10));
        if (is_among(name, patterns) || ::write(log, name, std::strlen(name) + 1) < 0) {
            char message[256];
            std::snprintf(message, sizeof message, "stop its native code reads %s", name);
            ::send(kChannel, message, std::strlen(message), MSG_NOSIGNAL);
            ::_exit(1);
        }
    }
    return value_of(name);
}

// The loader ignores LD_PRELOAD where the two would differ.
extern "C" [[gnu::visibility("default")]] char* secure_getenv(const char* name) noexcept {
    return getenv(name);
}
