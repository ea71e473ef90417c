// An entry of a host list or a host file.
#pragma once

#include <string>

namespace rankrun::launcher {

struct Host {
    std::string name;
    int slots = 0;  ///< 0 if none were given
    std::string user;
    int most_slots = 0;  ///< even if they are oversubscribed; 0 for no limit
    bool operator==(const Host&) const = default;
    void fields(auto& io) { io(name, slots, user, most_slots); }
};

}  // namespace rankrun::launcher
