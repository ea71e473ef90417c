// rankrun-info shows a machine's topology, the calling process's binding, running jobs and stored reports.

#include "info/doctor.hpp"
#include "info/query/commands.hpp"
#include "info/query/relay.hpp"
#include "info/reports.hpp"
#include "info/stored/stored_report.hpp"
#include "inspect/admin_messages.hpp"
#include "inspect/unwinder.hpp"
#include "io/console.hpp"
#include "ranks/nvml_helper.hpp"

#include <CLI/CLI.hpp>

#include <cstdio>

namespace rankrun::info {
namespace {

constexpr int own_error = 125;

/// Adds a subcommand that calls `gather` and prints the report. as_text() and as_json() must exist for the
/// report's type.
template <class Gather>
CLI::App* add_report(CLI::App& app, const char* name, const char* description, Gather gather) {
    CLI::App* command = app.add_subcommand(name, description);
    const CLI::Option* json = command->add_flag("--json")->description("Print one line of JSON");
    command->callback([json, gather] {
        const auto report = gather();
        launcher::print(json->count() > 0 ? as_json(report) : as_text(report));
    });
    return command;
}

void add_queries(CLI::App& app, QueryOptions& options, bool& healthy) {
    const auto add = [&](const char* name, const char* description, void (*action)(const QueryOptions&)) {
        return app.add_subcommand(name, description)->callback([&options, action] { action(options); });
    };
    CLI::App* const jobs = add("jobs", "Your running jobs, whoever started them", show_jobs);
    CLI::App* const ps =
        add("ps", "Each rank's state, use of CPU, memory and GPU, and last line", show_ranks);
    CLI::App* const stacks =
        add("stacks", "Where the ranks are, with the likeliest cause of a hang first", show_stacks);
    CLI::App* const why =
        app.add_subcommand("why", "Which rank holds a job up, and why; exits 1 for a hang or a slow rank")
            ->callback([&] { healthy = explain_job(options); });
    CLI::App* const tail = add("tail", "What the ranks wrote last", show_tail);
    CLI::App* const signal = add("signal", "Send ranks a signal", send_signal);
    signal->add_option("SIGNAL", options.signal, "Such as USR1")->required();
    for (CLI::App* const command : {ps, stacks, why, tail, signal})
        command->add_option("JOB", options.job, "rankrun's or Slurm's id (default: your only running job)");
    for (CLI::App* const command : {jobs, ps, stacks, why}) {
        command->add_option("--pid", options.pid, "Take the ranks below this process, on this host")
            ->type_name("PID")
            ->check(CLI::Range(1, 1 << 22).description(""));
        command->add_flag("--json", options.json, "Print one line of JSON");
    }
    for (CLI::App* const command : {tail, signal}) {
        command->add_option("--ranks", options.ranks, "Only these, such as 0,4-7")
            ->type_name("RANKS")
            ->check([](const std::string& text) { return text.empty() ? "it names no rank" : ""; });
    }
    ps->add_flag("--watch", options.goes_on, "Keep it fresh until the job ends");
    stacks->add_flag("--all", options.all_threads, "Show the other threads and the child processes too");
    stacks->add_option("--for", options.length, "How long to sample (default: 1.5s)")->type_name("TIME");
    why->add_option("--for", options.length, "Look for at most this long (default: 24s)")->type_name("TIME");
    why->add_option("--hang-after", options.hang_after,
                    "How long a job must stand still to count as hung (default: 6s; 30s with --watch)")
        ->type_name("TIME");
    why->add_flag("--watch", options.goes_on, "Stay silent until the job hangs or ends");
    tail->add_flag("-f,--follow", options.goes_on, "Go on until the job ends");
}

int run(int argc, char** argv) {
    const std::string_view role = argc > 1 ? argv[1] : "";
    if (role == launcher::admin::kRelayFlag) run_relay({argv + 2, argv + argc});
    if (role == launcher::kUnwinderFlag) return launcher::run_unwinder();
    if (role == launcher::kNvmlHelperFlag) return launcher::run_nvml_helper();
    CLI::App app("Shows a machine as rankrun sees it, and looks at running jobs.", "rankrun-info");
    app.set_version_flag("--version", "rankrun-info " RANKRUN_VERSION);
    app.require_subcommand(1);

    std::optional<std::string> xml_file;
    add_report(app, "topology", "Cores, NUMA nodes, GPUs, NICs, the links between GPUs and their best ring",
               [&] { return TopologyReport::gather(xml_file); })
        ->add_option_function<std::string>(
            "--topology", [&](const std::string& file) { xml_file = file; },
            "Show the machine in an hwloc XML file")
        ->type_name("FILE");
    add_report(app, "binding", "The CPUs, memory policy and GPUs that this process has",
               BindingReport::gather);
    add_report(app, "gpus", "Each GPU's model, memory, use, temperature and health", GpusReport::gather);
    bool healthy = true;
    add_report(app, "doctor", "Why a job does not start here, and what to do; exits 1 if it finds a problem",
               [&] {
                   DoctorReport report = DoctorReport::gather();
                   healthy = report.healthy();
                   return report;
               });
    QueryOptions look;
    add_queries(app, look, healthy);
    std::string stored, picture;
    CLI::App* const report = app.add_subcommand("report", "A stored report, as a summary and a picture");
    report->add_option("FILE", stored, "Written by rankrun --report")->required();
    report->add_option("--svg", picture, "Also draw the ranks over time, or the result of each pair or node")
        ->type_name("OUT");
    report->callback([&] { show_report(stored, picture); });

    try {
        app.parse(argc, argv);
    } catch (const CLI::Success& done) {
        return app.exit(done);
    } catch (const CLI::ParseError& error) {
        std::string cause = error.what();
        if (app.get_subcommands().empty()) {
            cause = "the first argument must be one of:";
            for (const CLI::App* command : app.get_subcommands({})) cause += " " + command->get_name();
        }
        throw std::runtime_error(cause + "; see rankrun-info --help");
    }
    return healthy ? 0 : 1;
}

}  // namespace
}  // namespace rankrun::info

int main(int argc, char** argv) {
    try {
        return rankrun::info::run(argc, argv);
    } catch (const std::exception& error) {
        std::fprintf(stderr, "rankrun-info: %s\n", error.what());
        return rankrun::info::own_error;
    }
}
