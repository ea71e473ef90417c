// The flags of Open MPI's mpirun and Hydra's mpiexec: those that rankrun honours, and those that it refuses.
#include <fmt/core.h>
#include <array>

#include "cli/host_file.hpp"
#include "cli/mpirun/line.hpp"
#include "cli/text_file.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "ranks/program.hpp"
#include "serve/pmi/singleton.hpp"

namespace rankrun::launcher {
namespace {

using Line = MpirunLine;
using Text = const std::string&;

void read_hosts(Line& to, const Given& given, Text /*second*/) {
    for (Host& host : parse_host_list(given.text, 1)) to.app.hosts.push_back(std::move(host));
}

void read_hosts_from_file(Line& to, const Given& given, Text /*second*/) {
    for (Host& host : hosts_in_file(to, given.filled())) to.file_hosts.push_back(std::move(host));
}

void read_per_part(Line& to, int count, const char* part) {
    to.map_by = fmt::format("ppr:{}:{}", count, part);
}

// Slurm gives each step its own list of GPUs, so the value of such a list is taken here.
void read_export(Line& to, const Given& given, Text /*second*/) {
    if (given.text.find('=') != std::string::npos) {
        const Setting setting = given.setting();
        const auto earlier = std::ranges::find(to.exports(), setting.name, &Setting::name);
        if (earlier != to.exports().end() && earlier->value != setting.value)
            to.contradiction = "-x " + setting.name;
        return to.exports().push_back(setting);
    }
    if (!given.text.ends_with('*')) to.exports().push_back(given.setting());
    for (const auto& [name, value] : to.sources.environment.entries()) {
        if (!os::matches(name, {given.text})) continue;
        if (name.ends_with("_VISIBLE_DEVICES")) {
            to.exports().push_back({name, value});
        } else if (name != given.text) {
            to.exports().push_back({name, {}});
        }
    }
}

void read_parameter(Line& to, const Given& given, Text typed) {
    const std::string value = without_quotes(typed);
    const FlagWord flag(given.option);
    const char* const prefix = flag.is_among("pmixmca,gpmixmca") ? "PMIX_MCA_"
                               : flag.is_among("prtemca")        ? "PRTE_MCA_"
                                                                 : "OMPI_MCA_";
    to.parameters.push_back({given.text, value});
    // In a rank's environment, these parameters would make Open MPI look for its own launcher.
    if (!os::matches(given.text, {"orte_*", "ess", "pmix"}))
        (to.options.listed.empty() ? to.options.settings : to.app.settings)
            .push_back({prefix + given.text, value});
}

// The parameters in these files yield to the environment's.
void read_parameter_files(Line& to, const Given& given, Text /*second*/) {
    std::string list = given.filled();
    std::ranges::replace(list, ':', ',');
    for (const std::string& path : os::split(list, ',')) {
        for (const auto& [name, value] :
             parameters_in(to.sources.text_of(path, "file of MCA parameters"), path)) {
            if (name == "mca_base_env_list_internal") {
                read_export(to, {"-x", value.value_or("")}, "");
            } else if (!to.sources.environment.has("OMPI_MCA_" + name) &&
                       std::ranges::count(to.parameters, name, &Setting::name) == 0) {
                read_parameter(to, {"--mca", name}, value.value_or(""));
            }
        }
    }
}

void read_prefix(Line& to, const Given& given, Text /*second*/) {
    for (const auto& [name, folder] : {std::pair{"PATH", "/bin"}, {"LD_LIBRARY_PATH", "/lib"}}) {
        const std::string rest = os::Environment::current().text(name);
        to.options.settings.push_back({name, given.filled() + folder + (rest.empty() ? "" : ':' + rest)});
    }
}

void read_stdin_rank(Line& to, const Given& given, Text /*second*/) {
    to.options.program.stdin_rank.reset();
    if (given.text != "none")
        to.options.program.stdin_rank =
            parse_count(given.option + ", if not none,", given.text, 0, kMaxRanks - 1);
}

void keep_output_in(Line& to, const std::string& folder) {
    to.options.output.folder = folder;
    to.options.output.open_mpi_files = true;
}

void read_output(Line& to, const Given& given, Text /*second*/) {
    for (const std::string& word : os::split(given.text, ',')) {
        if (os::matches(word, {"tag", "TAG"})) {
            to.options.output.tagged = to.options.output.open_mpi_tags = true;
        } else if (os::matches(word, {"timestamp", "TIMESTAMP"})) {
            to.options.output.timestamps = true;
        } else if (os::matches(word, {"merge", "merge-stderr-to-stdout", "MERGE-STDERR-TO-STDOUT"})) {
            to.options.output.merges_stderr = true;
        } else if (os::matches(word, {"dir=*", "directory=*"}) && word.find(':') == std::string::npos) {
            keep_output_in(to, word.substr(word.find('=') + 1));
        } else {
            cannot_honour("--output " + word, "it takes tag, timestamp, merge and dir=DIR");
        }
    }
}

void read_tag_pattern(Line& to, const Given& given, Text /*second*/) {
    const std::map<std::string, std::string> meanings{{"%r", "${rank}"}, {"%h", "${hostname}"}, {"%%", "%"}};
    std::string& tag = to.options.output.tag_template = "";
    for (std::size_t at = 0; at < given.text.size(); ++at) {
        if (given.text[at] != '%') {
            tag.append(given.text[at] == '$' ? 2 : 1, given.text[at]);
        } else if (const std::string code = given.text.substr(at++, 2); meanings.contains(code)) {
            tag += meanings.at(code);
        } else {
            cannot_honour(given.option + ' ' + code, "it takes %r and %h");
        }
    }
    to.options.output.tagged = !tag.empty();
}

void read_fault_tolerance(Line& to, const Given& given, Text /*second*/) {
    if (os::matches(given.text, {"no", "false"})) return;
    to.options.failure = {.action = OnFailure::go_on, .max_failures = kMaxRanks};
}

void read_launcher(Line& to, const Given& given, Text /*second*/) {
    if (!os::matches(given.text, {"ssh", "rsh", "fork", "slurm", "pbs", "lsf", "sge", "ll"}))
        cannot_honour(given.option + ' ' + given.text, "rankrun starts by ssh or Slurm");
    if (given.text == "rsh" && to.options.start.ssh.empty()) to.options.start.ssh = {"rsh"};
    to.stays_local = given.text == "fork";
}

void read_universe(Line& to, const Given& given, Text /*second*/) {
    to.counts_slots_as_universe = given.text == "SYSTEM";
    if (to.counts_slots_as_universe) return;
    to.options.layout.mapping.universe =
        given.text == "INFINITE"
            ? -1
            : parse_count(given.option + ", if not SYSTEM or INFINITE,", given.text, 1, kMaxRanks);
}

// The arguments after the port become those of the bridge, which has no use for them.
void read_singleton(Line& to, const Given& given, Text /*second*/) {
    to.app = {.command = {own_program(), kSingletonFlag, std::to_string(given.count(1, 65535))}, .size = 1};
    to.stays_local = true;
    to.options.program.stdin_rank.reset();
    to.options.placement.bind_to = {"none"};
}

void report_bindings(Line& to, const Given& /*given*/, Text /*second*/) {
    to.options.layout.mapping.reports = true;
}

std::vector<Flag<Line>> count_and_host_flags() {
    return {
        {{"-n,-np,-c", "N", "Ranks of this program (default: one for each slot)"},
         [](Line& to, const Given& given, Text) {
             const int size = given.count(0, kMaxRanks);
             if (to.app.size > 0 && to.app.size != size) to.contradiction = given.option;
             to.app.size = size;
         }},
        {{"-N,-npernode", "N", "Ranks on each node"},
         [](Line& to, const Given& given, Text) {
             read_per_part(to, given.count(1, kMaxRanksPerLauncher), "node");
         }},
        {{"-npersocket", "N", "Ranks on each socket"},
         [](Line& to, const Given& given, Text) {
             read_per_part(to, given.count(1, kMaxRanksPerLauncher), "package");
         }},
        {{"-pernode", "", nullptr}, [](Line& to, const Given&, Text) { read_per_part(to, 1, "node"); }},
        {{"--ppr", "N:PART", nullptr},
         [](Line& to, const Given& given, Text) { to.map_by = "ppr:" + given.filled(); }},
        {{"-ppn,-perhost", "N", "Ranks for each host in turn"},
         [](Line& to, const Given& given, Text) {
             to.options.layout.mapping.each_entry = given.count(1, kMaxRanksPerLauncher);
         }},
        {{"-H,-host,-hosts", "LIST", "Hosts, each with its slots: a,b:4"}, read_hosts},
        {{"-hostlist,-machine,-machines,-machinelist", "LIST", nullptr}, read_hosts},
        {{"-hostfile,-machinefile,-f", "FILE", "Hosts from a file"}, read_hosts_from_file},
        {{"--default-hostfile", "FILE", nullptr},
         [](Line& to, const Given& given, Text) {
             to.open_mpis_hosts = given.text == "none"
                                      ? std::vector<Host>()
                                      : hosts_in_file(to, given.filled(), /*may_be_empty=*/true);
         }},
        {{"--nolocal,-skip-launch-node", "", "Run no rank on this host"},
         [](Line& to, const Given&, Text) { to.skips_local_host = true; }},
        {{"--oversubscribe", "", "Allow more ranks than slots, as is the default"},
         [](Line& to, const Given&, Text) { to.options.layout.mapping.oversubscribes = true; }},
        {{"--nooversubscribe", "", "Refuse that"},
         [](Line& to, const Given&, Text) { to.options.layout.mapping.refuses_oversubscription = true; }},
        {{"-usize", "N|SYSTEM|INFINITE", "MPICH's MPI_UNIVERSE_SIZE (default: INFINITE)"}, read_universe},
        {{"--app,-configfile", "FILE", "Several programs, a line for each; a lone : also parts them"},
         [](Line& to, const Given& given, Text) { to.app_file = given.filled(); }},
        {{"-launcher-exec,-bootstrap-exec", "COMMAND", "What to run in place of ssh"},
         [](Line& to, const Given& given, Text) { to.options.start.ssh = split_words(given.filled()); }},
        {{"-launcher,-bootstrap", "NAME", nullptr}, read_launcher},
        {{"-rmk", "NAME", nullptr},
         [](Line& to, const Given& given, Text) { to.ignores_scheduler = given.text == "user"; }},
        {{"-iface", "NAME", "The network interface between the launchers"},
         [](Line& to, const Given& given, Text) {
             to.options.rendezvous.interface = given.filled();
             to.options.settings.push_back({"MPIR_CVAR_NEMESIS_TCP_NETWORK_IFACE", given.text});
         }},
        {{"-pmi_args", "PORT", nullptr}, read_singleton},
    };
}

std::vector<Flag<Line>> placement_flags() {
    const auto map_by = [](Line& to, const Given& given, Text) { to.map_by = given.filled(); };
    const auto rank_by = [](Line& to, const Given& given, Text) { to.rank_by = given.filled(); };
    const auto bind_to = [](Line& to, const Given& given, Text) { to.bind_to = given.filled(); };
    return {
        {{"--map-by", "HOW", "slot, node, seq, a PART or ppr:N:PART; then :PE=N or :SPAN"}, map_by},
        {{"--rank-by", "HOW", "slot, node, fill, span, or a PART"}, rank_by},
        {{"--bind-to", "PART", "none, package, numa, l3cache, core or hwthread (default: near the GPU)"},
         bind_to},
        {{"--mapby", "HOW", nullptr}, map_by},
        {{"--rankby", "HOW", nullptr}, rank_by},
        {{"--bindto,-binding", "PART", nullptr}, bind_to},
        {{"-rf,--rankfile", "FILE", "Each rank's host and cores, in lines like 'rank 0=a slot=0-3'"},
         [](Line& to, const Given& given, Text) { to.rank_file = given.filled(); }},
        {{"--cpu-set,--cpu-list", "LIST", "Use only these cores, by hwloc's logical numbers"},
         [](Line& to, const Given& given, Text) { to.options.layout.mapping.cpu_set = given.filled(); }},
        {{"--use-hwthread-cpus", "", "Count hardware threads, not cores"},
         [](Line& to, const Given&, Text) { to.options.layout.mapping.hwthreads = true; }},
        {{"--cpus-per-proc,--cpus-per-rank", "N", nullptr},
         [](Line& to, const Given& given, Text) {
             to.options.layout.mapping.cpus = given.count(1, kMaxCoresPerRank);
         }},
        {{"--bynode,--byslot,--bycore,--bysocket", "", nullptr},
         [](Line& to, const Given& given, Text) {
             to.map_by = given.option.substr(given.option.rfind("by") + 2);
         }},
        {{"--bind-to-core,--bind-to-socket,--bind-to-none", "", nullptr},
         [](Line& to, const Given& given, Text) {
             to.bind_to = given.option.substr(given.option.find_last_of("-_") + 1);
         }},
        {{"--report-bindings,--display-map", "", "Say where each rank is bound"}, report_bindings},
        {{"--display-devel-map,--display-diffable-map,-print-rank-map", "", nullptr}, report_bindings},
        {{"--display", "WHAT", nullptr}, report_bindings},
        {{"--do-not-launch", "", nullptr},
         [](Line& to, const Given&, Text) { to.options.start.dry_run = true; }},
    };
}

// These flags choose among the original's own workings, or ask for what rankrun does anyway.
std::vector<Flag<Line>> accepted_flags() {
    return {
        {{"--allow-run-as-root", "", "Accepted, and not needed"}, nullptr},
        {{"--noprefix,--no-app-prefix,--disable-recovery,--display-allocation,"
          "--display-devel-allocation,--display-topo,--show-progress,--debug-daemons,"
          "--debug-daemons-file,-d,--debug-devel,--leave-session-attached,--novm,--do-not-resolve,"
          "--use-regexp,--hetero-nodes,--fwd-mpirun-port,--fwd-environment,--enable-instant-on-support,"
          "--no-aggregate-help,--output-proctable,--parseable,--parsable,-p,-genvall,-envall,"
          "-disable-x,-enable-auto-cleanup,-disable-hostname-propagation,-enable-hostname-propagation,"
          "-profile",
          "", nullptr},
         nullptr},
        {{"--launch-agent,--tmpdir,--personality,-demux,-topolib,-localhost", "VALUE", nullptr}, nullptr},
    };
}

std::vector<Flag<Line>> other_flags() {
    return {
        {{"-x", "VAR[=VALUE]", "Set a variable; all of rankrun's own are passed on anyway"}, read_export},
        {{"-genv", "VAR VALUE", "The same"},
         [](Line& to, const Given& given, Text value) {
             to.options.settings.push_back({given.filled(), value});
         }},
        {{"-env", "VAR VALUE", "The same, for this program only"},
         [](Line& to, const Given& given, Text value) {
             to.app.settings.push_back({given.filled(), value});
         }},
        {{"--mca,--pmixmca,--prtemca", "KEY VALUE", "An MCA parameter, for the ranks or for ssh"},
         read_parameter},
        {{"--gmca,--omca,--gomca,--gpmixmca", "KEY VALUE", nullptr}, read_parameter},
        {{"--tune,-am,--amca", "FILES", "MCA parameters and -x flags from files"}, read_parameter_files},
        {{"-wdir,-wd", "DIR", "The ranks' working folder"},
         [](Line& to, const Given& given, Text) { to.app.folder = given.filled(); }},
        {{"-gwdir", "DIR", nullptr}, [](Line& to, const Given& given, Text) { to.folder = given.filled(); }},
        {{"--prefix", "DIR", "Put its bin and lib first on the ranks' paths"}, read_prefix},
        {{"--stdin", "RANK|none", "Who reads stdin (default: 0)"}, read_stdin_rank},
        {{"--tag-output", "", "Put [1,RANK]<stdout>: before each line"},
         [](Line& to, const Given&, Text) {
             to.options.output.tagged = to.options.output.open_mpi_tags = true;
         }},
        {{"-prepend-rank,-l", "", "Put [RANK] before each line"},
         [](Line& to, const Given&, Text) { to.options.output.tagged = true; }},
        {{"-prepend-pattern", "TEXT", "Put this before each line, with %r for the rank and %h for its host"},
         read_tag_pattern},
        {{"--timestamp-output", "", "Put the date and time before each line"},
         [](Line& to, const Given&, Text) { to.options.output.timestamps = true; }},
        {{"--merge-stderr-to-stdout", "", "Make the ranks' stderr their stdout"},
         [](Line& to, const Given&, Text) { to.options.output.merges_stderr = true; }},
        {{"--output-filename,--output-directory", "DIR", "Also keep the output in DIR/1/rank.N/"},
         [](Line& to, const Given& given, Text) { keep_output_in(to, given.filled()); }},
        {{"--output", "WHAT", nullptr}, read_output},
        {{"--timeout", "TIME", "End the job after this long"},
         [](Line& to, const Given& given, Text) { to.options.timeouts.job = given.duration(); }},
        {{"--get-stack-traces,--report-state-on-timeout", "", "Show where the ranks are at the --timeout"},
         [](Line& to, const Given&, Text) { to.options.timeouts.shows_stacks = true; }},
        {{"--with-ft", "ulfm", "Leave the survivors of a failure running"}, read_fault_tolerance},
        {{"-pmi-port", "", nullptr},
         [](Line& to, const Given&, Text) { to.options.program.pmi_port = true; }},
        {{"-q,--quiet", "", "Print no notices"},
         [](Line& to, const Given&, Text) { to.options.verbosity.quiet = true; }},
        {{"-v,--verbose", "", "Say what is started, and where"},
         [](Line& to, const Given&, Text) { to.options.verbosity.verbose = true; }},
        {{"-V,--version,-info", "", "Print the versions in use"},
         [](Line& to, const Given&, Text) { to.options.version = true; }},
        {{"-h,--help", "", "Print this help"}, [](Line& to, const Given&, Text) { to.options.help = true; }},
    };
}

}  // namespace

std::vector<Flag<MpirunLine>> mpirun_flags() {
    std::vector<Flag<Line>> all;
    for (const auto& group : {count_and_host_flags(), placement_flags(), other_flags(), accepted_flags()})
        all.insert(all.end(), group.begin(), group.end());
    return all;
}

std::span<const Refusal> mpirun_refusals() {
    static constexpr auto kRefusals = std::to_array<Refusal>({
        {"-membind,--slot-list,-cf,--cartofile,-rankmap,-order-nodes,--max-vm-size",
         "rankrun places ranks by --map-by, --bind-to or a rank file"},
        {"-genvlist,-envlist,-genvnone,-envnone,--unset-env",
         "all variables are passed on; start rankrun with env -i to have fewer"},
        {"--set-env,--prepend-env,--append-env,--memory-alloc-kinds,--gpu-support,"
         "--initial-errhandler,--display-comm,--display-comm-finalize,--stream-buffering",
         "give the variable with -x, or the parameter with --mca"},
        {"-s,--preload-binary,--preload-files,--set-cwd-to-session-dir,-hybrid-hosts,--app-pmix-prefix",
         "the program must be at the same path on every host"},
        {"--path,--index-argv-by-rank", "put the folder on PATH, or name the program with it"},
        {"--xml,--xml-file,-outfile-pattern,-errfile-pattern,-outfile,-errfile,-output-from",
         "--output-dir keeps each rank's output, and --output-ranks chooses the ranks to show"},
        {"--xterm,--debugger,--tv,--stop-on-exec,--stop-in-init,--stop-in-app,-enable-x",
         "--debug RANK puts one rank under gdb"},
        {"--enable-recovery,--max-restarts,--continuous,-disable-auto-cleanup,"
         "--report-child-jobs-separately,--rtos,--runtime-options,--forward-signals,--spawn-timeout",
         "see rankrun's --on-failure and --timeout"},
        {"--ompi-server,-nameserver,--dvm,--hnp,--report-uri,--report-pid,--report-events,--pset",
         "names are shared only among one rankrun's jobs"},
        {"-g,-gpus-per-proc,-gpu-subdevs-per-proc", "rankrun's form is --gpus-per-rank"},
        {"-print-all-exitcodes", "--report records them"},
        {"--soft,--arch,--file", "Open MPI does not implement it either"},
    });
    return kRefusals;
}

void note_whose(MpirunLine& line, const FlagWord& flag) {
    line.is_hydras |= flag.is_among(
        "ppn,perhost,hosts,hostlist,machine,machines,machinelist,f,configfile,launcher,"
        "bootstrap,launcher-exec,bootstrap-exec,rmk,genv,env,genvall,envall,l,prepend-rank,"
        "prepend-pattern,usize,binding,skip-launch-node,pmi_args");
    line.is_open_mpis |= flag.is_among(
        "H,N,npernode,npersocket,pernode,ppr,oversubscribe,nooversubscribe,nolocal,app,rank-by,"
        "rankby,use-hwthread-cpus,bynode,byslot,bycore,bysocket,cpu-set,cpu-list,cpus-per-proc,"
        "cpus-per-rank,x,mca,gmca,omca,gomca,pmixmca,gpmixmca,prtemca,tune,am,amca,"
        "tag-output,allow-run-as-root,default-hostfile");
}

void apply_as(MpirunLine& line, const char* flag, const Given& given) {
    for (const Flag<Line>& each : mpirun_flags()) {
        if (!FlagWord(flag).is_among(each.names)) continue;
        if (*each.values != '\0' ? !given.text.empty() : is_on(given.text)) each.read(line, given, "");
        return;
    }
    Arguments value({given.text});
    read_other_flag(FlagWord(flag), value, line.options, {}, {});
}

}  // namespace rankrun::launcher
