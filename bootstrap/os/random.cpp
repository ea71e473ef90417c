#include "os/random.hpp"

#include <sys/random.h>

#include "os/system_error.hpp"

namespace rankrun::os {

std::string random_hex(std::size_t digits) {
    std::string text(digits, '\0');
    for (std::size_t filled = 0; filled < digits;) {
        const ssize_t count = ::getrandom(text.data() + filled, digits - filled, 0);
        if (count < 0 && errno != EINTR) throw SystemError("cannot get random bytes");
        if (count > 0) filled += static_cast<std::size_t>(count);
    }
    for (char& digit : text) digit = "0123456789abcdef"[digit & 15];
    return text;
}

}  // namespace rankrun::os
