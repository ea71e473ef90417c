#include "cli/command_traits.hpp"

#include <algorithm>

#include "cli/python_search.hpp"

namespace rankrun::launcher {
namespace {

// A binary names its libraries near its start.
bool is_native(const CommandText::Binary& binary) {
    const std::string& head = binary.head;
    const auto names = [&head](const char* library) { return head.find(library) != std::string::npos; };
    const auto libraries = {"libcuda", "libnccl", "libamdhip", "libmpi", "libucp"};
    return std::ranges::any_of(libraries, names) && !names("libpython");
}

// The options between the container runtime and its image. The image is taken to be the first word that
// follows no option, and is no subcommand or variable.
struct ContainerOptions {
    std::string letters;  // the one-letter options
    std::vector<std::string> words;
    bool is_complete = false;  // false if a variable, or a command that was not understood, may hold more
};

ContainerOptions container_options(const CommandText& text) {
    ContainerOptions options;
    for (const CommandText::Command& command : text.commands) {
        const std::vector<std::string>& words = command.words;
        bool in_options = false;
        for (std::size_t index = 0; index < words.size(); ++index) {
            const std::string& word = words[index];
            if (os::matches(base_name(word), {"apptainer", "singularity"})) {
                in_options = options.is_complete = true;
            } else if (in_options && (word.starts_with('-') || word.starts_with('$'))) {
                options.words.push_back(word);
                if (word[0] == '-' && word.find_first_not_of("ceCipw", 1) == std::string::npos)
                    options.letters += word;
            } else if (in_options && !os::matches(word, {"exec", "run"})) {
                in_options = words[index - 1].starts_with('-') && !word.ends_with(".sif");
            }
        }
    }
    options.is_complete &=
        std::ranges::none_of(options.words, [](const std::string& word) { return word[0] == '$'; });
    return options;
}

void describe_container(CommandTraits& traits, const CommandText& text, const os::Environment& environment) {
    if (!text.mentions({"apptainer", "singularity"})) return;
    // The command `singularity` may be either tool.
    traits.container_prefixes = {"APPTAINER"};
    if (text.mentions({"singularity"})) traits.container_prefixes.emplace_back("SINGULARITY");

    for (const std::string& name : text.assigned) {
        if (os::matches(name, {"APPTAINERENV_*", "SINGULARITYENV_*"}))
            traits.container_settings.push_back(name);
    }

    const ContainerOptions options = container_options(text);
    const auto is_on = [&environment](const std::string& variable) {
        return !os::matches(environment.text(variable), {"", "0", "false", "False", "FALSE"});
    };
    const auto has = [&](const char* option, char letter, const std::string& variable) {
        const auto is_it = [option](const std::string& word) { return os::matches(word, {option}); };
        const bool is_given =
            options.is_complete ? std::ranges::any_of(options.words, is_it) : text.mentions({option});
        return is_given || options.letters.find(letter) != std::string::npos ||
               text.assigned.contains("APPTAINER_" + variable) || is_on("APPTAINER_" + variable) ||
               is_on("SINGULARITY_" + variable);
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

// Returns the name of a launcher of PyTorch's that the command runs, or "".
std::string pytorch_launcher(const CommandText& text) {
    for (const CommandText::Command& command : text.commands) {
        const std::vector<std::string>& words = command.words;
        for (std::size_t index = 0; index + 1 < words.size() && words[0] != "import" && words[0] != "from";
             ++index) {
            std::string name = base_name(words[index]);
            if (os::matches(name, {"torchrun", "torch.distributed.run", "torch.distributed.launch",
                                   "accelerate.commands.launch"}) ||
                (name == "accelerate" && words[index + 1] == "launch") || (name == "deepspeed" && index == 0))
                return name;
        }
    }
    return "";
}

void describe_traps(CommandTraits& traits, const CommandText& text) {
    const auto is_usr = [](const std::string& word) {
        return os::matches(word, {"*USR1", "*USR2", "*usr1", "*usr2", "10", "12", "$*"});
    };
    bool traps = false;
    for (const CommandText::Command& command : text.commands) {
        const std::vector<std::string>& words = command.words;
        if (words[0] != "trap") continue;
        traps = true;
        traits.traps_usr |= words.size() > 2 && std::any_of(words.begin() + 2, words.end(), is_usr);
    }
    traits.traps_only_other_signals = traps && !traits.traps_usr;
}

void describe_python(CommandTraits& traits, const CommandText& text) {
    const PythonUse python = search_python(text);
    const std::string launcher = pytorch_launcher(text);
    traits.runs_pytorch_launcher = !launcher.empty();
    traits.imports_mpi4py = python.has_mpi4py;

    if (!launcher.empty()) {
        traits.pytorch_reason = "the command runs " + launcher;
    } else if (!python.pytorch.empty()) {
        traits.pytorch_reason = python.pytorch;
    } else if (!python.unreadable.empty() && !python.has_other_framework &&
               std::ranges::none_of(text.binaries, is_native)) {
        traits.pytorch_reason = python.unreadable + " is a Python program that rankrun cannot read";
    }
}

}  // namespace

CommandTraits traits_of(const App& app, std::vector<std::string> wrapper,
                        const os::Environment& environment) {
    ShellState state{.variables = environment, .folder = app.folder.empty() ? "." : app.folder};
    for (const Setting& setting : app.settings) {
        if (setting.value) state.variables.set(setting.name, *setting.value);
    }
    // Every task must come to the same result, so the variables that tell tasks apart count as unknown.
    state.variables.erase_matching({"SLURM_*ID", "SLURMD_*", "*RANK", "HOSTNAME"});
    const os::Environment given = state.variables;
    wrapper.insert(wrapper.end(), app.command.begin(), app.command.end());
    const CommandText text(wrapper, std::move(state));

    const bool is_direct = text.commands.size() == 1 && !text.binaries.empty() &&
                           text.binaries[0].file.filename() == base_name(wrapper[0]);
    CommandTraits traits{
        .is_native = is_direct && is_native(text.binaries[0]),
        .sets_threads = text.mentions({"-ntomp", "-ntomp_pme", "-nt"}) && text.mentions({"mdrun*"}),
        .runs_mpirun = text.mentions({"mpirun*", "mpiexec*"})};
    describe_traps(traits, text);
    if (!traits.is_native) describe_python(traits, text);
    traits.sets_threads |= traits.runs_pytorch_launcher;
    describe_container(traits, text, given);
    return traits;
}

}  // namespace rankrun::launcher
