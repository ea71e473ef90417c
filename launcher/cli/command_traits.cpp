#include "cli/command_traits.hpp"

#include <algorithm>

#include "cli/python_search.hpp"

namespace rankrun::launcher {
namespace {

// A binary names its libraries near its start.
bool is_native(const std::string& head) {
    const auto names = [&head](const char* library) { return head.find(library) != std::string::npos; };
    const auto libraries = {"libcuda", "libnccl", "libamdhip", "libmpi", "libucp"};
    return head.starts_with("\177ELF") && std::ranges::any_of(libraries, names) && !names("libpython");
}

// Returns the letters of the one-letter options between the container runtime and its image. The image is
// taken to be the first word that follows no option, and is no subcommand or variable.
std::string container_flags(const CommandText& text) {
    std::string letters;
    for (const Statement& words : text.statements) {
        bool in_options = false;
        for (std::size_t index = 0; index < words.size(); ++index) {
            const std::string& word = words[index];
            if (os::matches(base_name(word), {"apptainer", "singularity"})) {
                in_options = true;
            } else if (in_options && word.starts_with('-')) {
                if (word.find_first_not_of("ceCipw", 1) == std::string::npos) letters += word;
            } else if (in_options && !os::matches(word, {"exec", "run", "$*"})) {
                in_options = words[index - 1].starts_with('-') && !word.ends_with(".sif");
            }
        }
    }
    return letters;
}

void describe_container(CommandTraits& traits, const CommandText& text, const os::Environment& environment) {
    if (!text.mentions({"apptainer", "singularity"})) return;
    // The command `singularity` may be either tool.
    traits.container_prefixes = {"APPTAINER"};
    if (text.mentions({"singularity"})) traits.container_prefixes.emplace_back("SINGULARITY");

    const std::string letters = container_flags(text);
    const auto has = [&](const char* option, char letter, const std::string& variable) {
        return text.mentions({option, "*_" + variable + "=1"}) || letters.find(letter) != std::string::npos ||
               environment.has("APPTAINER_" + variable) || environment.has("SINGULARITY_" + variable);
    };
    const bool compat = has("--compat", '\0', "COMPAT"),
               all = compat || has("--containall", 'C', "CONTAINALL");
    traits.cleans_environment = all || has("--cleanenv", 'e', "CLEANENV");
    const bool contained = all || has("--contain", 'c', "CONTAIN");
    traits.hides_tmp = contained || has("--no-mount*", '\0', "NO_MOUNT");
    traits.hides_shm = contained;
    traits.hides_pids = all || has("--pid", 'p', "UNSHARE_PID");
    traits.evaluates_values = !compat && !has("--no-eval", '\0', "NO_EVAL");
}

}  // namespace

CommandTraits traits_of(const App& app, std::vector<std::string> wrapper,
                        const os::Environment& environment) {
    os::Environment own{
        {"PATH", app.setting("PATH").empty() ? environment.text("PATH") : app.setting("PATH")}};
    wrapper.insert(wrapper.end(), app.command.begin(), app.command.end());
    const CommandText text(wrapper, app.folder, own);

    CommandTraits traits{
        .is_native = is_native(text.program_head),
        .sets_threads = text.mentions({"-ntomp", "-ntomp_pme", "-nt"}) && text.mentions({"mdrun*"}),
        .runs_mpirun = text.mentions({"mpirun*", "mpiexec*"})};
    if (!traits.is_native) {
        const PythonUse python = search_python(text);
        traits.pytorch_reason = python.pytorch_reason;
        traits.imports_mpi4py = python.mpi4py;
        traits.binaries = text.binaries;
    }
    describe_container(traits, text, environment);
    return traits;
}

}  // namespace rankrun::launcher
