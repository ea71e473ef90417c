// The MCA parameters that configure Open MPI's launcher, and the files and variables that set them. All other
// parameters are for the ranks, which read those files and variables themselves.
#include <fmt/core.h>
#include <unistd.h>
#include <algorithm>
#include <array>

#include "cli/host_file.hpp"
#include "cli/mpirun/line.hpp"
#include "cli/text_file.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

constexpr const char* kExports = "mca_base_env_list_internal";

// The value may be a list of alternatives, like the default "ssh : rsh". This takes the first.
void read_agent(MpirunLine& to, const Given& given) {
    to.options.start.ssh = split_words(given.text.substr(0, given.text.find(" : ")));
    if (to.options.start.ssh == std::vector<std::string>{"ssh"}) to.options.start.ssh.clear();
}

void read_mapper(MpirunLine& to, const Given& given) {
    to.is_sequential = given.text == "seq";
    if (os::matches(given.text, {"resilient", "mindist"}))
        cannot_honour("rmaps " + given.text, "rankrun maps by --map-by");
}

void read_allocator(MpirunLine& to, const Given& given) {
    if (os::matches(given.text, {"simulator", "testrm"}))
        cannot_honour("ras " + given.text, "--dry-run shows a plan");
    const os::Environment& environment = to.sources.environment;
    const char* const scheduler = environment.has("SLURM_JOB_ID")     ? "slurm"
                                  : environment.has("PBS_NODEFILE")   ? "tm,pbs"
                                  : environment.has("LSB_MCPU_HOSTS") ? "lsf"
                                                                      : "gridengine";
    const bool excludes = given.text.starts_with('^');
    const auto is_it = [scheduler](const std::string& name) { return FlagWord(name).is_among(scheduler); };
    to.ignores_scheduler =
        !given.text.empty() &&
        std::ranges::any_of(os::split(given.text.substr(excludes ? 1 : 0), ','), is_it) == excludes;
}

// For a count of which 0 means that it is not set.
template <const char* const& Flag>
void read_count(MpirunLine& to, const Given& given) {
    if (is_on(given.text)) apply_as(to, Flag, given);
}

constexpr const char *kPerNode = "-npernode", *kPerSocket = "-npersocket", *kPerRank = "--cpus-per-proc";

std::vector<MpirunVariable> placement_parameters() {
    return {
        {"rmaps_base_mapping_policy,rmaps_base_schedule_policy,rmaps_default_mapping_policy,mapby,map_by",
         "--map-by"},
        {"rmaps_base_ranking_policy,rmaps_default_ranking_policy,rankby,rank_by", "--rank-by"},
        {"hwloc_base_binding_policy,hwloc_default_binding_policy,bindto,bind_to", "--bind-to"},
        {.names = "rmaps", .read = read_mapper},
        {"rmaps_base_pernode,rmaps_ppr_pernode", "-pernode"},
        {.names = "rmaps_base_n_pernode,rmaps_ppr_n_pernode", .read = read_count<kPerNode>},
        {.names = "rmaps_base_n_persocket,rmaps_ppr_n_persocket", .read = read_count<kPerSocket>},
        {.names = "rmaps_base_cpus_per_proc,rmaps_base_cpus_per_rank", .read = read_count<kPerRank>},
        {"rmaps_base_pattern,rmaps_ppr_pattern", "--ppr"},
        {"rmaps_base_bycore", "--bycore"},
        {"rmaps_base_byslot", "--byslot"},
        {"rmaps_base_bynode", "--bynode"},
        {"hwloc_base_bind_to_core", "--bind-to-core"},
        {"hwloc_base_bind_to_socket", "--bind-to-socket"},
        {"hwloc_base_cpu_list,hwloc_base_cpu_set,hwloc_base_slot_list,hwloc_default_cpu_list", "--cpu-set"},
        {"hwloc_base_use_hwthreads_as_cpus,hwloc_use_hwthreads_as_cpus", "--use-hwthread-cpus"},
        {"orte_rankfile,rmaps_rank_file_path", "--rankfile"},
        {"rmaps_base_oversubscribe", "--oversubscribe"},
        {"rmaps_base_no_oversubscribe", "--nooversubscribe"},
        {"rmaps_base_no_schedule_local", "--nolocal"},
        {"hwloc_base_report_bindings,rmaps_base_display_map,rmaps_base_display_devel_map,"
         "rmaps_base_display_diffable_map",
         "--report-bindings"},
        {"display", "--display"},
        {"orte_do_not_launch", "--do-not-launch"},
    };
}

std::vector<MpirunVariable> other_parameters() {
    return {
        {"orte_default_hostfile,prte_default_hostfile", "--default-hostfile"},
        {.names = "orte_default_dash_host,prte_default_dash_host",
         .read =
             [](MpirunLine& to, const Given& given) {
                 if (!given.text.empty()) to.open_mpis_hosts = parse_host_list(given.text, 1);
             }},
        {.names = "orte_set_default_slots,prte_set_default_slots",
         .read =
             [](MpirunLine&, const Given& given) {
                 if (!os::matches(given.text, {"", "cores"}))
                     cannot_honour(given.option + '=' + given.text, "give the slots in a host file");
             }},
        {.names = "ras", .read = read_allocator},
        {.names = "plm",
         .read = [](MpirunLine& to, const Given& given) { to.stays_local = given.text == "isolated"; }},
        {.names = "plm_rsh_agent,plm_ssh_agent,orte_rsh_agent,prte_ssh_agent", .read = read_agent},
        {.names = "plm_rsh_args,plm_ssh_args",
         .read = [](MpirunLine& to, const Given& given) { to.ssh_arguments = split_words(given.text); }},
        {.names = "plm_slurm_args", .read = read_srun_arguments},
        {.names = "oob_tcp_dynamic_ipv4_ports", .read = read_ports},
        {.names = "orte_fork_agent,odls_base_exec_agent",
         .read = [](MpirunLine& to,
                    const Given& given) { to.options.program.wrap = split_words(given.text); }},
        {.names = "orte_abort_on_non_zero_status,state_base_error_non_zero_exit",
         .read = [](MpirunLine& to,
                    const Given& given) { to.options.failure.outlives_exit_codes = !is_on(given.text); }},
        {.names = "odls_base_sigkill_timeout",
         .read = [](MpirunLine& to, const Given& given) { to.options.timeouts.grace = given.duration(); }},
        {"orte_tag_output,iof_tag_output", "--tag-output"},
        {"orte_timestamp_output,iof_timestamp_output", "--timestamp-output"},
        {"iof_base_redirect_app_stderr_to_stdout", "--merge-stderr-to-stdout"},
        {"orte_execute_quiet,prte_execute_quiet", "--quiet"},
    };
}

constexpr auto kRefusedParameters = std::to_array<Refusal>({
    {"rmaps_rank_file_physical,rmaps_dist_device,rmaps_resilient_fault_grp_file,"
     "rmaps_base_topology,hwloc_base_topo_file,orte_max_vm_size,prte_max_vm_size,"
     "orte_soft_locations,prte_set_default_slots_override,orte_node_regex",
     "rankrun places ranks by --map-by, --bind-to or a rank file"},
    {"orte_allocation_required,prte_allocation_required,ras_slurm_enable_dyn_alloc,"
     "ras_slurm_enable_rolling_alloc,ras_slurm_use_entire_allocation,ras_simulator_num_nodes,"
     "ras_testrm_hostfile,ras_pbs_smp",
     "rankrun takes the hosts of the line, or else those of the job that it runs in"},
    {"orte_enable_recovery,orte_max_restarts,prte_allowed_exit_without_sync,"
     "orte_allowed_exit_without_sync,orte_report_child_jobs_separately,"
     "prte_report_child_jobs_separately,state_base_recoverable,state_base_max_restarts,"
     "state_base_continuous,state_base_notify_errors,state_base_autorestart,rtos,runtime_options",
     "see rankrun's --on-failure"},
    {"orte_xml_output,orte_xml_file,iof_xml_output,orte_xterm", "--output-dir keeps each rank's output"},
    {"orte_server,orte_report_events", "names are shared only among one rankrun's jobs"},
    {"oob_tcp_static_ipv4_ports,oob_tcp_static_ipv6_ports,oob_tcp_dynamic_ipv6_ports", "give --port-range"},
    {"plm_rsh_chdir,plm_ssh_chdir,plm_rsh_pass_libpath,plm_ssh_pass_libpath",
     "give -wdir, or -x LD_LIBRARY_PATH"},
    {"prte_set_max_sys_limits", "set the limits with ulimit"},
    {"mca_base_param_file_prefix,mca_base_envar_file_prefix", "give the files with --tune"},
});

// These are about the original's own daemons and messages, or the ranks read them for themselves.
constexpr const char* kAcceptedParameters =
    "*_verbose,*_version,*_priority,errmgr,ess,ess_*,orte_ess_*,prte_ess_*,filem,filem_*,"
    "grpcomm,grpcomm_*,hwloc,hwloc_base_mem_*,iof,iof_*output_limit,odls,odls_base_*_threads,"
    "odls_base_cutoff,odls_base_signal_direct_children_only,odls_default_maxfd,oob,"
    "oob_tcp_*clude,oob_tcp_*buf,oob_tcp_peer_*,oob_tcp_keepalive_*,oob_tcp_disable_*,"
    "oob_tcp_retry_delay,oob_tcp_max_recon_attempts,plm_*_num_concurrent,plm_*_no_tree_spawn,"
    "plm_*_delay,plm_*_qrsh,plm_*_llspawn,plm_rsh_force_rsh,plm_ssh_force_ssh,"
    "*_assume_same_shell,plm_*_pass_environ_mca_params,plm_slurm_warning,"
    "plm_base_node_regex_threshold,ras_base_display_*,ras_base_multiplier,"
    "ras_base_launch_orted_on_hn,ras_simulator_*,ras_slurm_config_file,"
    "ras_slurm_dyn_allocate_timeout,ras_gridengine_show_jobid,regx,regx_*,rmaps_base_inherit,"
    "rmaps_default_inherit,rmaps_base_display_topo_with_map,rml,rml_*,routed,routed_*,rtc,"
    "rtc_*,schizo,schizo_*,snapc,snapc_*,sstore,sstore_*,state,state_novm_select,"
    "state_base_check_fds,*_tmpdir_base,orte_*_session_dir,*_session_dirs,orte_debug*,"
    "orte_daemon_*,prte_daemon_*,*_progress_thread_debug,prte_progress_thread_cpus,"
    "*_report_silent_errors,orte_leave_session_attached,orte_in_parallel_debugger,"
    "orte_output_debugger_proctable,orte_base_user_debugger,orte_startup_timeout,"
    "*_keep_fqdn_hostnames,orte_retain_aliases,orte_hostname_*,*_show_resolved_nodenames,"
    "*_launch_agent,orte_map_stddiag_*,orte_report_launch_progress,orte_cpu_type,orte_cpu_model,"
    "orte_do_not_barrier,*_stat_history_size,orte_no_vm,orte_display_*,*_timeout_for_stack_trace,"
    "orte_fwd_mpirun_port,orte_enable_instant_on_support,orte_base_help_aggregate,"
    "orte_*_transports,prte_strip_prefix,prte_signal,prte_stacktrace_output,prte_if_*clude,"
    "prte_silence_shared_fs,prte_fwd_environment,prte_do_not_resolve,prte_hetero_nodes,"
    "prtebacktrace,prtedl*,prte_bind_progress_thread_reqd,prte_net_private_ipv4,"
    "state_base_show_launch_progress,prtereachable,pmix_*,mca_component_*,mca_base_component_*,"
    "mca_base_abort_on_load_error,mca_base_suppress_override_warning,mca_base_param_file_path*";

VariableTable parameter_table() {
    VariableTable table{"MCA parameters of Open MPI's launcher", placement_parameters(), kAcceptedParameters,
                        kRefusedParameters};
    std::ranges::move(other_parameters(), std::back_inserter(table.honoured));
    return table;
}

// Collects the parameters of all sources, where a later source overrides an earlier one.
class Parameters {
public:
    Parameters(MpirunLine& line, const MayBe& may_be) : line_(line), may_be_(may_be) {}

    void add(const std::string& name, const std::string& value, const std::string& origin, bool only_newer) {
        const bool exports = name.starts_with("mca_base_env_list");
        if (!exports && !table_.steers(name, value)) return void(found_.erase(name));
        if (!origin.empty() && !may_be_(Original::open_mpi_5) &&
            (only_newer || !may_be_(Original::open_mpi_4)))
            return;
        if (name == kExports) return apply_as(line_, "-x", {origin, value});
        const MpirunVariable* const row = table_.find(name);
        found_[row != nullptr ? row->names : name] = {name, value, origin};
    }

    void add_file(const std::string& path, bool only_newer) {
        if (::access(path.c_str(), R_OK) != 0) return;
        for (const auto& [name, value] :
             parameters_in(line_.sources.text_of(path, "file of MCA parameters"), path))
            add(name, value.value_or(""), " in " + path, only_newer);
    }

    // A site's host file has only comments unless someone has filled it in.
    void add_host_file(const std::string& path) {
        if (::access(path.c_str(), R_OK) == 0 &&
            !parse_host_file(line_.sources.text_of(path, "host file"), path, /*may_be_empty=*/true)
                 .hosts.empty())
            add("orte_default_hostfile", path, " in " + path, false);
    }

    void apply() {
        const std::string delimiter = found_["mca_base_env_list_delimiter"].value + ';';
        for (const std::string& entry : os::split(found_["mca_base_env_list"].value, delimiter[0]))
            apply_as(line_, "-x", {"mca_base_env_list", entry});
        for (const auto& [key, found] : found_) table_.apply(line_, found.name, found.value, found.origin);
    }

private:
    struct Found {
        std::string name, value, origin;
    };

    MpirunLine& line_;
    const MayBe& may_be_;
    const VariableTable table_ = parameter_table();
    std::map<std::string, Found> found_;  // parameters that mean the same have one key
};

std::string trimmed(const std::string& text) {
    const std::size_t first = text.find_first_not_of(" \t");
    return first == std::string::npos ? "" : text.substr(first, text.find_last_not_of(" \t") + 1 - first);
}

void add_flags(std::vector<Setting>& parameters, Arguments words) {
    while (!words.done()) {
        FlagWord flag(words.take());
        if (!flag.is_among("x,mca"))
            throw Error(flag.typed + " is not understood; a line has -x, --mca or NAME = VALUE");
        const std::string name = flag.name == "x" ? kExports : words.value_for(flag);
        parameters.push_back({name, words.value_for(flag)});
    }
}

}  // namespace

std::vector<Setting> parameters_in(const std::string& text, const std::string& name) {
    std::vector<Setting> parameters;
    const auto is_whole = [](std::string_view) { return true; };
    for_each_line(text, name, is_whole, [&parameters](const std::string& whole) {
        const std::string line = trimmed(whole.substr(0, whole.find('#')));
        if (line.starts_with('-')) return add_flags(parameters, Arguments(split_words(whole)));
        const std::size_t equals = line.find('=');
        if (equals == std::string::npos) return;
        parameters.push_back(
            {trimmed(line.substr(0, equals)), without_quotes(trimmed(line.substr(equals + 1)))});
    });
    return parameters;
}

void apply_parameters(MpirunLine& line, const std::vector<Setting>& given, const MayBe& may_be) {
    const os::Environment& environment = line.sources.environment;
    const auto& installed = line.sources.installed;
    const std::string site =
        installed && installed->original != Original::hydra ? installed->settings.string() : "";
    const std::string home = environment.text("HOME");
    Parameters parameters(line, may_be);
    if (!site.empty()) {
        parameters.add_host_file(site + (installed->original == Original::open_mpi_4
                                             ? "/openmpi-default-hostfile"
                                             : "/prte-default-hostfile"));
        parameters.add_file(site + "/prte-mca-params.conf", /*only_newer=*/true);
    }
    parameters.add_file(home + "/.prte/mca-params.conf", /*only_newer=*/true);
    const std::string list =
        environment.get("OMPI_MCA_mca_base_param_files")
            .value_or(environment.get("OMPI_MCA_mca_param_files")
                          .value_or(fmt::format("{}/.openmpi/mca-params.conf,{}", home,
                                                site.empty() ? "" : site + "/openmpi-mca-params.conf")));
    const std::vector<std::string> files = os::split(list, ',');
    for (auto file = files.rbegin(); file != files.rend(); ++file)
        parameters.add_file(*file, /*only_newer=*/false);
    for (const auto& [name, value] : environment.entries()) {
        if (os::matches(name, {"OMPI_MCA_*", "PRTE_MCA_*"}))
            parameters.add(name.substr(name.find("MCA_") + 4), value, " in the environment",
                           name.starts_with('P'));
    }
    for (const auto& [name, value] : given)
        parameters.add(name, value.value_or(""), "", /*only_newer=*/false);
    if (!site.empty()) parameters.add_file(site + "/openmpi-mca-params-override.conf", /*only_newer=*/false);
    parameters.apply();
}

Coverage parameter_coverage() {
    Coverage coverage = parameter_table().coverage();
    coverage.honoured +=
        "mca_base_env_list*,mca_base_param_files,mca_param_files,mca_base_override_param_file";
    return coverage;
}

}  // namespace rankrun::launcher
