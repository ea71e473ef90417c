#include "io/terminal.hpp"

#include <fcntl.h>
#include <array>
#include <cstdlib>

namespace rankrun::launcher {

os::UniqueFd open_pseudo_terminal() {
    os::UniqueFd master(::posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
    return master && ::unlockpt(master.get()) == 0 ? std::move(master) : os::UniqueFd();
}

os::UniqueFd open_slave(int master) {
    std::array<char, 64> name{};
    if (::ptsname_r(master, name.data(), name.size()) != 0) return {};
    os::UniqueFd slave(::open(name.data(), O_RDWR | O_NOCTTY | O_CLOEXEC));
    termios modes{};
    if (!slave || ::tcgetattr(slave.get(), &modes) != 0) return {};
    modes.c_oflag &= ~static_cast<tcflag_t>(OPOST);
    ::tcsetattr(slave.get(), TCSANOW, &modes);
    return slave;
}

RawKeys::RawKeys() {
    if (::tcgetpgrp(STDIN_FILENO) != ::getpgrp() || ::tcgetattr(STDIN_FILENO, &before_) != 0) return;
    termios modes = before_;
    modes.c_lflag &= ~static_cast<tcflag_t>(ICANON | ECHO);
    modes.c_cc[VINTR] = modes.c_cc[VSUSP] = _POSIX_VDISABLE;
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    changed_ = ::tcsetattr(STDIN_FILENO, TCSANOW, &modes) == 0;
}

RawKeys::~RawKeys() {
    if (changed_) ::tcsetattr(STDIN_FILENO, TCSANOW, &before_);
}

}  // namespace rankrun::launcher
