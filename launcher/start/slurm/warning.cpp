#include "start/slurm/warning.hpp"

#include <algorithm>
#include <filesystem>

#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

// Returns the value of the script's last #SBATCH --signal, or "".
std::string signal_in(const std::string& script) {
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(script, ignored)) return "";
    std::string value;
    for (std::string line : os::split(os::read_text(script), '\n')) {
        if (!line.starts_with("#SBATCH")) continue;
        std::ranges::replace_if(
            line, [](char each) { return each == '=' || each == '\t'; }, ' ');
        const std::vector<std::string> words = os::split(line.substr(0, line.find('#', 1)), ' ');
        if (const auto option = std::ranges::find(words, "--signal"); words.end() - option > 1)
            value = option[1];
    }
    return value;
}

}  // namespace

bool warns_steps(const std::string& script, const os::Environment& environment, bool requeues) {
    const std::string value = environment.get("SBATCH_SIGNAL").value_or(signal_in(script));
    if (value.empty()) return requeues;
    const std::size_t colon = value.find(':');
    return colon == std::string::npos || value.find_first_of("Bb") > colon;
}

}  // namespace rankrun::launcher
