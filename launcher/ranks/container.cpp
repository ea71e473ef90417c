#include "ranks/container.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

std::string escaped(const std::string& value) {
    std::string text;
    for (const char each : value) {
        if (each == '$' || each == '`' || each == '\\') text += '\\';
        text += each;
    }
    return text;
}

// The user's other variables stay outside, as the user asked. This is not done for a container that keeps its
// environment, since these copies would override what a script changes before it starts the container.
void pass_variables(os::Environment& environment, const CommandTraits& traits, const os::Environment& user,
                    const Variables& variables, const Scheduler& scheduler) {
    const os::Environment outside = environment;
    for (const auto& [name, value] : outside.entries()) {
        const bool is_identity =
            variables.identity.has(name) || is_launcher_identity(name) || scheduler.sets_variable(name);
        if (name == "PWD" || (!is_identity && user.get(name) == value)) continue;
        const auto is_set = [&](const std::string& outer_name) {
            return user.has(outer_name) || std::ranges::count(traits.container_settings, outer_name) > 0;
        };
        if (!is_identity && (is_set("APPTAINERENV_" + name) || is_set("SINGULARITYENV_" + name))) continue;
        for (const std::string& prefix : traits.container_prefixes) {
            const std::string outer_name = (prefix + "ENV_").append(name);
            environment.set(outer_name, traits.evaluates_values ? escaped(value) : value);
        }
    }
}

// Scripts often overwrite APPTAINER_BIND, so the rarely used APPTAINER_MOUNT is the safer place.
void mount_folders(os::Environment& environment, const CommandTraits& traits,
                   const std::string& private_folder, const std::string& shm_folder) {
    std::vector<std::string> mounts =
        os::split(environment.get("APPTAINER_MOUNT").value_or(environment.text("SINGULARITY_MOUNT")), '\n');
    const std::size_t given = mounts.size();
    const auto mount = [&mounts](const std::string& outside, const std::string& inside) {
        mounts.push_back(fmt::format(R"(type=bind,"src={}","dst={}")", outside, inside));
    };
    const bool is_seen = !traits.hides_tmp && os::matches(private_folder, {"/tmp/*", "/var/tmp/*"});
    if (!private_folder.empty() && !is_seen) mount(private_folder, private_folder);
    if (traits.hides_shm && !shm_folder.empty()) mount(shm_folder, shm_folder_inside(shm_folder));
    if (mounts.size() == given) return;
    for (const std::string& prefix : traits.container_prefixes)
        environment.set(prefix + "_MOUNT", os::join(mounts, "\n"));
}

}  // namespace

void pass_into_container(os::Environment& environment, const CommandTraits& traits,
                         const os::Environment& user, const Variables& variables, const Scheduler& scheduler,
                         const std::string& private_folder, const std::string& shm_folder) {
    if (traits.container_prefixes.empty()) return;
    // MPICH can keep its shared memory only in /dev/shm, and would fail if it tried to use it.
    if (traits.hides_shm) environment.set_default("MPIR_CVAR_NOLOCAL", "1");
    // Open MPI's shared memory identifies a peer by its pid, and crashes if two ranks have the same one.
    if (traits.hides_pids) environment.set_default("OMPI_MCA_btl", kBtlsWithoutSharedMemory);
    if (traits.cleans_environment) pass_variables(environment, traits, user, variables, scheduler);
    mount_folders(environment, traits, private_folder, shm_folder);
}

}  // namespace rankrun::launcher
