#include "cli/shown_options.hpp"

#include <array>
#include <cctype>

#include "job/secrets.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {
namespace {

bool sounds_secret(std::string name) {
    for (char& letter : name) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    constexpr std::array kWords{"TOKEN", "SECRET", "PASS", "KEY", "CRED", "AUTH"};
    return std::ranges::any_of(kWords,
                               [&name](const char* word) { return name.find(word) != std::string::npos; });
}

bool may_be_shown(const std::string& variable) {
    return !sounds_secret(variable) &&
           os::matches(variable,
                       {"NCCL_*", "RCCL_*", "UCX_*", "UCC_*", "FI_*", "OMP_*", "OMPI_MCA_*", "MPICH_*",
                        "MPIR_CVAR_*", "I_MPI_*", "MV2_*", "CUDA_*", "HSA_*", "NVSHMEM_*"});
}

// Masks the value in NAME=VALUE. NAME counts as a variable if it is in capitals, the job sets it, or it
// sounds secret. So an argument such as "cpu/event=1/" is left unchanged.
std::string without_values(const std::string& word, const JobSpec& spec) {
    for (auto equals = word.find('='); equals != std::string::npos; equals = word.find('=', equals + 1)) {
        std::size_t start = equals;
        while (start > 0 &&
               (std::isalnum(static_cast<unsigned char>(word[start - 1])) != 0 || word[start - 1] == '_'))
            --start;
        if (start == 1 && word.starts_with("-x")) ++start;
        const std::string name = word.substr(start, equals - std::min(start, equals));
        const bool is_set =
            std::ranges::any_of(spec.apps, [&name](const App& app) { return !app.setting(name).empty(); });
        const bool in_capitals = !name.empty() && std::ranges::none_of(name, [](unsigned char letter) {
            return std::islower(letter);
        });
        if ((is_set || in_capitals || sounds_secret(name)) && !may_be_shown(name))
            return word.substr(0, equals + 1).append(kMasked);
    }
    return word;
}

}  // namespace

std::vector<std::string> shown_options(std::vector<std::string> arguments, const JobSpec& spec) {
    const std::vector<std::string>& command = spec.apps.back().command;
    arguments.erase(
        std::mismatch(arguments.rbegin(), arguments.rend(), command.rbegin(), command.rend()).first.base(),
        arguments.end());
    if (!arguments.empty() && arguments.back() == "--") arguments.pop_back();
    return without_secrets(arguments, spec);
}

std::vector<std::string> without_secrets(const std::vector<std::string>& options, const JobSpec& spec) {
    std::vector<std::string> shown;
    for (std::string word : options) {
        // A --notify command's arguments often hold a webhook's URL, which is a secret as a whole.
        const bool is_command = !shown.empty() && os::matches(shown.back(), {"--notify", "-notify"});
        const std::size_t blank = word.find_first_of(" \t", word.find_first_not_of(" \t"));
        if ((is_command || os::matches(word, {"--notify=*", "-notify=*"})) && blank != std::string::npos)
            word.replace(blank + 1, std::string::npos, kMasked);
        const std::size_t count = shown.size();
        // In Hydra's "-genv NAME VALUE" and in "--mca NAME VALUE", the value is a separate argument.
        const bool names_value = count >= 2 && shown[count - 1].find('=') == std::string::npos &&
                                 (os::matches(shown[count - 2], {"*-genv", "*-env"})
                                      ? !may_be_shown(shown[count - 1])
                                      : shown[count - 2].ends_with("mca") && sounds_secret(shown[count - 1]));
        shown.push_back(names_value ? std::string(kMasked) : without_values(word, spec));
    }
    return masked(std::move(shown));
}

}  // namespace rankrun::launcher
