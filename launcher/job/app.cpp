#include "job/app.hpp"

#include "os/text.hpp"

#include <algorithm>
#include <set>

namespace rankrun::launcher {

std::string App::setting(std::string_view name) const {
    std::string found;
    for (const Setting& candidate : settings) {
        if (candidate.name == name && candidate.value) found = *candidate.value;
    }
    return found;
}

std::vector<std::string> App::texts() const {
    std::vector<std::string> all = command;
    for (const Setting& each : settings) all.push_back(each.value.value_or(""));
    return all;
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

std::vector<Host> distinct_hosts(const std::vector<App>& apps, const std::vector<Host>& listed) {
    std::vector<Host> hosts;
    std::set<std::string> seen;
    bool has_listed = false;
    for (const App& app : apps) {
        if (app.hosts.empty() && has_listed) continue;
        has_listed |= app.hosts.empty();
        for (const Host& host : app.hosts.empty() ? listed : app.hosts) {
            if (seen.insert(host.name).second) hosts.push_back(host);
        }
    }
    return hosts;
}

std::vector<bool> service_ranks(const std::vector<App>& apps, int ranks) {
    std::vector<bool> services;
    if (std::ranges::none_of(apps, &App::is_service)) return services;
    for (const App& app : apps) services.insert(services.end(), app.size, app.is_service);
    services.resize(static_cast<std::size_t>(ranks), apps.back().is_service);
    return services;
}

int first_rank_of(const std::vector<App>& apps, std::size_t app) {
    int first = 0;
    while (app > 0) first += apps[--app].size;
    return first;
}

int first_client_rank(const std::vector<App>& apps) {
    const auto client = std::ranges::find_if_not(apps, &App::is_service);
    return first_rank_of(apps, static_cast<std::size_t>(client - apps.begin()));
}

}  // namespace rankrun::launcher
