// The flags of Open MPI's mpirun and Hydra's mpiexec: those that rankrun honours, and those that it refuses.
#include <fmt/core.h>
#include <array>

#include "cli/host_file.hpp"
#include "cli/mpirun/line.hpp"
#include "cli/text_file.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

using Line = MpirunLine;
using Text = const std::string&;

void ignore(Line& /*line*/, const Given& /*given*/, Text /*second*/) {}

void read_hosts(Line& to, const Given& given, Text /*second*/) {
    to.is_hydras |= FlagWord(given.option).is_among("hosts,hostlist");
    to.is_open_mpis |= FlagWord(given.option).is_among("H");
    for (Host& host : parse_host_list(given.text, 1)) to.app.hosts.push_back(std::move(host));
}

void read_hosts_from_file(Line& to, const Given& given, Text /*second*/) {
    const HostFile file = read_host_file(given.filled());
    to.is_hydras |= FlagWord(given.option).is_among("f") || file.has_hydras_syntax;
    to.is_open_mpis |= file.has_open_mpis;
    to.file_hosts.insert(to.file_hosts.end(), file.hosts.begin(), file.hosts.end());
}

void read_per_part(Line& to, int count, const char* part) {
    to.is_open_mpis = true;
    to.map_by = fmt::format("ppr:{}:{}", count, part);
}

// An -x before the first program applies to all programs. A pattern such as "NCCL_*" is ignored, because
// every variable is passed on anyway.
void read_export(Line& to, const Given& given, Text /*second*/) {
    to.is_open_mpis = true;
    if (given.text.ends_with('*') && given.text.find('=') == std::string::npos) return;
    (to.options.listed.empty() ? to.options.settings : to.app.settings).push_back(given.setting());
}

void read_parameter(Line& to, const Given& given, Text value) {
    to.is_open_mpis = true;
    const FlagWord flag(given.option);
    const char* const prefix = flag.is_among("pmixmca,gpmixmca") ? "PMIX_MCA_"
                               : flag.is_among("prtemca")        ? "PRTE_MCA_"
                                                                 : "OMPI_MCA_";
    take_launcher_parameter(to, given.text, value);
    // In a rank's environment, these parameters would make Open MPI look for its own launcher.
    if (os::matches(given.text, {"orte_*", "ess", "pmix"})) return;
    (to.options.listed.empty() ? to.options.settings : to.app.settings)
        .push_back({prefix + given.text, value});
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
        if (word == "tag") {
            to.options.output.tagged = to.options.output.open_mpi_tags = true;
        } else if (os::matches(word, {"dir=*", "directory=*"}) && word.find(':') == std::string::npos) {
            keep_output_in(to, word.substr(word.find('=') + 1));
        } else {
            throw Error(fmt::format("--output {} cannot be honoured; it takes tag and dir=DIR", word));
        }
    }
}

void read_fault_tolerance(Line& to, const Given& given, Text /*second*/) {
    if (os::matches(given.text, {"no", "false"})) return;
    to.options.failure = {.action = OnFailure::go_on, .max_failures = kMaxRanks};
}

void read_launcher(Line& to, const Given& given, Text /*second*/) {
    to.is_hydras = true;
    if (given.text == "ssh" || given.text == "rsh")
        to.options.start.ssh = given.text == "ssh" ? to.options.start.ssh : split_words("rsh");
    else if (given.text != "slurm")
        throw Error(fmt::format("{} {} cannot be honoured; rankrun starts by ssh or Slurm", given.option,
                                given.text));
}

std::vector<Flag<Line>> count_and_host_flags() {
    return {
        {{"-n,-np,-c", "N", "Ranks of this program (default: one for each slot)"},
         [](Line& to, const Given& given, Text) { to.app.size = given.count(1, kMaxRanks); }},
        {{"-N,-npernode", "N", "Ranks on each node"},
         [](Line& to, const Given& given, Text) {
             read_per_part(to, given.count(1, kMaxRanksPerLauncher), "node");
         }},
        {{"-npersocket", "N", "Ranks on each socket"},
         [](Line& to, const Given& given, Text) {
             read_per_part(to, given.count(1, kMaxRanksPerLauncher), "package");
         }},
        {{"-pernode", "", nullptr}, [](Line& to, const Given&, Text) { read_per_part(to, 1, "node"); }},
        {{"-ppn,-perhost", "N", "Ranks for each host in turn"},
         [](Line& to, const Given& given, Text) {
             to.is_hydras = true;
             to.ranks_per_entry = given.count(1, kMaxRanksPerLauncher);
         }},
        {{"-H,-host,-hosts", "LIST", "Hosts, each with its slots: a,b:4"}, read_hosts},
        {{"-hostlist", "LIST", nullptr}, read_hosts},
        {{"-hostfile,-machinefile,-f", "FILE", "Hosts from a file"}, read_hosts_from_file},
        {{"--default-hostfile", "FILE", nullptr}, read_hosts_from_file},
        {{"--oversubscribe", "", "Allow more ranks than slots, as is the default"},
         [](Line& to, const Given&, Text) { to.is_open_mpis = to.oversubscribes = true; }},
        {{"--nooversubscribe", "", "Refuse that"},
         [](Line& to, const Given&, Text) {
             to.is_open_mpis = to.options.layout.mapping.refuses_oversubscription = true;
         }},
        {{"--app,-configfile", "FILE", "Several programs, a line for each; a lone : also parts them"},
         [](Line& to, const Given& given, Text) {
             (FlagWord(given.option).is_among("app") ? to.is_open_mpis : to.is_hydras) = true;
             to.app_file = given.filled();
         }},
        {{"-launcher-exec,-bootstrap-exec", "COMMAND", "What to run in place of ssh"},
         [](Line& to, const Given& given, Text) {
             to.is_hydras = true;
             to.options.start.ssh = split_words(given.filled());
         }},
        {{"-launcher,-bootstrap", "NAME", nullptr}, read_launcher},
        {{"-iface", "NAME", "The network interface between the launchers"},
         [](Line& to, const Given& given, Text) { to.options.rendezvous.interface = given.filled(); }},
    };
}

std::vector<Flag<Line>> placement_flags() {
    return {
        {{"--map-by", "HOW", "slot, node, package, numa, core, hwthread or ppr:N:PART; then :PE=N"},
         [](Line& to, const Given& given, Text) { to.map_by = given.filled(); }},
        {{"--rank-by", "HOW", "slot, node, fill, or a part of a node"},
         [](Line& to, const Given& given, Text) {
             to.is_open_mpis = true;
             to.rank_by = given.filled();
         }},
        {{"--bind-to", "PART", "none, package, numa, core or hwthread (default: near the rank's GPU)"},
         [](Line& to, const Given& given, Text) { to.bind_to = given.filled(); }},
        {{"--use-hwthread-cpus", "", "Count hardware threads, not cores"},
         [](Line& to, const Given&, Text) { to.is_open_mpis = to.options.layout.mapping.hwthreads = true; }},
        {{"--cpus-per-proc", "N", nullptr},
         [](Line& to, const Given& given, Text) {
             to.options.layout.mapping.cpus = given.count(1, kMaxCoresPerRank);
         }},
        {{"--bynode,--byslot,--bycore,--bysocket", "", nullptr},
         [](Line& to, const Given& given, Text) {
             to.is_open_mpis = true;
             to.map_by = FlagWord(given.option).name.substr(2);
         }},
        {{"--bind-to-core,--bind-to-socket,--bind-to-none", "", nullptr},
         [](Line& to, const Given& given, Text) {
             to.bind_to = given.option.substr(given.option.rfind('-') + 1);
         }},
        {{"--report-bindings,--display-map", "", "Say where each rank is bound"},
         [](Line& to, const Given&, Text) { to.options.layout.mapping.reports = true; }},
    };
}

std::vector<Flag<Line>> other_flags() {
    return {
        {{"-x", "VAR[=VALUE]", "Set a variable; all of rankrun's own are passed on anyway"}, read_export},
        {{"-genv", "VAR VALUE", "The same"},
         [](Line& to, const Given& given, Text value) {
             to.is_hydras = true;
             to.options.settings.push_back({given.filled(), value});
         }},
        {{"-env", "VAR VALUE", "The same, for this program only"},
         [](Line& to, const Given& given, Text value) {
             to.is_hydras = true;
             to.app.settings.push_back({given.filled(), value});
         }},
        {{"-genvall,-envall", "", nullptr}, [](Line& to, const Given&, Text) { to.is_hydras = true; }},
        {{"--mca,--pmixmca,--prtemca", "KEY VALUE", "An MCA parameter, for the ranks or for ssh"},
         read_parameter},
        {{"--gmca,--omca,--gomca,--gpmixmca", "KEY VALUE", nullptr}, read_parameter},
        {{"-wdir,-wd", "DIR", "The ranks' working folder"},
         [](Line& to, const Given& given, Text) { to.app.folder = given.filled(); }},
        {{"-gwdir", "DIR", nullptr}, [](Line& to, const Given& given, Text) { to.folder = given.filled(); }},
        {{"--prefix", "DIR", "Put its bin and lib first on the ranks' paths"}, read_prefix},
        {{"--stdin", "RANK|none", "Who reads stdin (default: 0)"}, read_stdin_rank},
        {{"--tag-output", "", "Put [1,RANK]<stdout>: before each line"},
         [](Line& to, const Given&, Text) {
             to.options.output.tagged = to.options.output.open_mpi_tags = to.is_open_mpis = true;
         }},
        {{"-prepend-rank,-l", "", "Put [RANK] before each line"},
         [](Line& to, const Given&, Text) { to.options.output.tagged = to.is_hydras = true; }},
        {{"--output-filename", "DIR", "Also keep the output in DIR/1/rank.N/"},
         [](Line& to, const Given& given, Text) { keep_output_in(to, given.filled()); }},
        {{"--output", "tag|dir=DIR", nullptr}, read_output},
        {{"--timeout", "TIME", "End the job after this long"},
         [](Line& to, const Given& given, Text) { to.options.timeouts.job = given.duration(); }},
        {{"--get-stack-traces,--report-state-on-timeout", "", "Show where the ranks are at the --timeout"},
         [](Line& to, const Given&, Text) { to.options.timeouts.shows_stacks = true; }},
        {{"--with-ft", "ulfm", "Leave the survivors of a failure running"}, read_fault_tolerance},
        {{"--allow-run-as-root", "", "Accepted, and not needed"},
         [](Line& to, const Given&, Text) { to.is_open_mpis = true; }},
        {{"--noprefix,--disable-recovery,-disable-x,-disable-hostname-propagation", "", nullptr}, ignore},
        {{"-q,--quiet", "", "Print no notices"},
         [](Line& to, const Given&, Text) { to.options.verbosity.quiet = true; }},
        {{"-v,--verbose", "", "Say what is started, and where"},
         [](Line& to, const Given&, Text) { to.options.verbosity.verbose = true; }},
        {{"-V,--version", "", "Print the versions in use"},
         [](Line& to, const Given&, Text) { to.options.version = true; }},
        {{"-h,--help", "", "Print this help"}, [](Line& to, const Given&, Text) { to.options.help = true; }},
    };
}

}  // namespace

std::vector<Flag<MpirunLine>> mpirun_flags() {
    std::vector<Flag<Line>> all;
    for (const auto& group : {count_and_host_flags(), placement_flags(), other_flags()})
        all.insert(all.end(), group.begin(), group.end());
    return all;
}

std::span<const Refusal> mpirun_refusals() {
    static constexpr auto kRefusals = std::to_array<Refusal>({
        {"rf,rankfile,cpu-set,cpu-list,slot-list,membind",
         "rankrun places ranks by --map-by and --bind-to, or near their GPUs; taskset narrows the CPUs"},
        {"genvlist,envlist,genvnone,envnone",
         "all variables are passed on; start rankrun with env -i to have fewer"},
        {"s,preload-binary,preload-files,set-cwd-to-session-dir",
         "the program must be at the same path on every host"},
        {"path", "put the folder on PATH, or name the program with it"},
        {"nolocal", "leave this host out of the list, or give --exclude"},
        {"am,tune", "give the parameters with --mca"},
        {"merge-stderr-to-stdout", "add 2>&1"},
        {"timestamp-output,xml,xml-file,prepend-pattern", "only --tag-output and -prepend-rank mark lines"},
        {"outfile-pattern,errfile-pattern", "--output-dir keeps each rank's output"},
        {"xterm,debugger,tv,d", "--debug RANK puts one rank under gdb"},
        {"enable-recovery,max-restarts,continuous,disable-auto-cleanup", "see rankrun's --on-failure"},
        {"ompi-server,nameserver,dvm,hnp,report-uri,report-pid",
         "names are shared only among one rankrun's jobs"},
        {"do-not-launch,display,display-allocation,display-topo,display-devel-map,print-rank-map",
         "--dry-run shows the plan, and --report-bindings the binding"},
        {"gpus-per-proc", "rankrun's form is --gpus-per-rank"},
        {"print-all-exitcodes", "--report records them"},
        {"launch-agent,rmk,localhost,usize,demux,topolib,enable-x,novm,leave-session-attached,debug-daemons,"
         "tmpdir",
         "it is about the original's own workings"},
    });
    return kRefusals;
}

void take_launcher_parameter(MpirunLine& line, const std::string& name, const std::string& value) {
    if (os::matches(name, {"plm_rsh_agent", "plm_ssh_agent", "orte_rsh_agent"})) {
        // The value may be a list of alternatives, like the default "ssh : rsh". Use the first.
        line.options.start.ssh = split_words(value.substr(0, value.find(" : ")));
        if (line.options.start.ssh == std::vector<std::string>{"ssh"}) line.options.start.ssh.clear();
    } else if (os::matches(name, {"plm_rsh_args", "plm_ssh_args"})) {
        line.ssh_arguments = split_words(value);
    } else if (os::matches(name, {"rmaps_base_mapping_policy", "rmaps_default_mapping_policy"})) {
        line.map_by = value;
    } else if (os::matches(name, {"hwloc_base_binding_policy", "hwloc_default_binding_policy"})) {
        line.bind_to = value;
    } else if (name == "rmaps_base_oversubscribe") {
        line.oversubscribes = value != "0" && value != "false";
    } else if (os::matches(name, {"orte_default_hostfile", "prte_default_hostfile"})) {
        read_hosts_from_file(line, {name, value}, "");
    }
}

}  // namespace rankrun::launcher
