// The variables that Hydra's mpiexec reads, and where it looks for its default configuration file.
#include <unistd.h>
#include <array>

#include "cli/mpirun/line.hpp"
#include "cli/text_file.hpp"

namespace rankrun::launcher {
namespace {

void read_extra_arguments(MpirunLine& to, const Given& given) {
    const std::string launcher =
        to.sources.environment.text("HYDRA_LAUNCHER") + to.sources.environment.text("HYDRA_BOOTSTRAP");
    if (to.sources.environment.has("SLURM_JOB_ID") && launcher.find("sh") == std::string::npos)
        return read_srun_arguments(to, given);
    to.ssh_arguments = split_words(given.text);
    std::erase(to.ssh_arguments, "--external-launcher");
}

constexpr auto kRefusedOfHydra = std::to_array<Refusal>({
    {"HYDRA_MEMBIND", "rankrun places ranks by -map-by and -bind-to"},
    {"HYDRA_USE_DDD,HYDRA_USE_VALGRIND,HYDRA_USE_STRACE", "--wrap puts a tool before each rank"},
});

VariableTable hydra_table() {
    return {"Variables of Hydra",
            {{.names = "HYDRA_HOST_FILE",
              .read =
                  [](MpirunLine& to, const Given& given) {
                      to.hydras_hosts = hosts_in_file(to, given.filled());
                      to.is_hydras = true;
                  }},
             {.names = "HYDRA_BINDING",
              .read =
                  [](MpirunLine& to, const Given& given) {
                      to.bind_to = given.text;
                      to.is_hydras = true;
                  }},
             {"HYDRA_MAPPING", "-map-by"},
             {"HYDRA_LAUNCHER,HYDRA_BOOTSTRAP", "-launcher"},
             {"HYDRA_LAUNCHER_EXEC,HYDRA_BOOTSTRAP_EXEC", "-launcher-exec"},
             {.names = "HYDRA_LAUNCHER_EXTRA_ARGS", .read = read_extra_arguments},
             {"HYDRA_RMK", "-rmk"},
             {"HYDRA_IFACE", "-iface"},
             {"HYDRA_TOPO_DEBUG", "-report-bindings"},
             {"HYDRA_DEBUG", "-verbose"},
             {.names = "HYDRA_ENV",
              .read =
                  [](MpirunLine&, const Given& given) {
                      if (given.text != "all")
                          cannot_honour("HYDRA_ENV=" + given.text, "all variables are passed on");
                  }},
             {.names = "MPIEXEC_PORT*RANGE,MPICH_PORT*RANGE,MPICH_CH3_PORT_RANGE,MPIR_CVAR_PORT*RANGE,"
                       "MPIR_CVAR_CH3_PORT_RANGE,MPIR_PARAM_PORT*RANGE,MPIR_PARAM_CH3_PORT_RANGE",
              .read = read_ports}},
            "HYDRA_USE_LOCALHOST,HYDRA_HOSTNAME_PROPAGATION,HYDRA_PROXY_RETRY_COUNT,HYDRA_TOPOLIB,"
            "HYDRA_LAUNCHER_SSH_*,HYDRA_LAUNCHER_AUTOFORK,HYDRA_LAUNCH_END,HYDRA_USER_PROVIDED_BINDING,"
            "MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE,MPIR_CVAR_CH3_INTERFACE_HOSTNAME",
            kRefusedOfHydra};
}

}  // namespace

void apply_hydra_variables(MpirunLine& line, const MayBe& may_be) {
    const VariableTable table = hydra_table();
    for (const auto& [name, value] : line.sources.environment.entries()) {
        if (os::matches(name, {"HYDRA_*", "MPI*"}) && table.steers(name, value) && may_be(Original::hydra))
            table.apply(line, name, value, "");
    }
}

std::string hydra_config_file(const MpirunSources& sources) {
    const bool is_installed = sources.installed && sources.installed->original == Original::hydra;
    for (const std::string& path :
         {sources.environment.text("HYDRA_CONFIG_FILE"),
          sources.environment.text("HOME") + "/.mpiexec.hydra.conf",
          is_installed ? (sources.installed->settings / "mpiexec.hydra.conf").string() : ""}) {
        if (::access(path.c_str(), R_OK) == 0) return path;
    }
    return "";
}

Coverage hydra_variable_coverage() {
    Coverage coverage = hydra_table().coverage();
    coverage.honoured += "HYDRA_CONFIG_FILE,MPIEXEC_TIMEOUT";
    return coverage;
}

}  // namespace rankrun::launcher
