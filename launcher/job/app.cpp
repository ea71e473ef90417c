#include "job/app.hpp"

#include "os/text.hpp"

namespace rankrun::launcher {

std::string App::setting(std::string_view name) const {
    std::string found;
    for (const Setting& candidate : settings) {
        if (candidate.name == name && candidate.value) found = *candidate.value;
    }
    return found;
}

std::size_t app_of(const std::vector<App>& apps, int rank) {
    std::size_t app = 0;
    while (app + 1 < apps.size() && rank >= apps[app].size) rank -= apps[app++].size;
    return app;
}

std::vector<Host> spawn_hosts(std::string_view list) {
    std::vector<Host> hosts;
    for (const std::string& entry : os::split(list, ',')) hosts.push_back({entry.substr(0, entry.find(':'))});
    return hosts;
}

int first_rank_of(const std::vector<App>& apps, std::size_t app) {
    int first = 0;
    while (app > 0) first += apps[--app].size;
    return first;
}

}  // namespace rankrun::launcher
