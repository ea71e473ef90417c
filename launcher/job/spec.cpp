#include "job/spec.hpp"

namespace rankrun::launcher {

std::string App::setting(std::string_view name) const {
    std::string found;
    for (const Setting& candidate : settings) {
        if (candidate.name == name && candidate.value) found = *candidate.value;
    }
    return found;
}

std::size_t JobSpec::app_of(int rank) const {
    std::size_t app = 0;
    while (app + 1 < apps.size() && rank >= apps[app].size) rank -= apps[app++].size;
    return app;
}

}  // namespace rankrun::launcher
