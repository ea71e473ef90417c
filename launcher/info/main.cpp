// rankrun-info: shows a machine, and the calling process's place in it.

#include "info/doctor.hpp"
#include "info/reports.hpp"

#include <CLI/CLI.hpp>

#include <cerrno>
#include <cstdio>
#include <cstring>

namespace rankrun::info {
namespace {

constexpr int own_error = 125;

void print(const std::string& text) {
    if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
        throw std::runtime_error(std::string("cannot write to stdout: ") + std::strerror(errno));
    }
}

/// A subcommand is a function that gathers a report, for which as_text() and as_json() exist.
template <class Gather>
CLI::App* add_report(CLI::App& app, const char* name, const char* description, Gather gather) {
    CLI::App* command = app.add_subcommand(name, description);
    const CLI::Option* json = command->add_flag("--json")->description("Print one line of JSON");
    command->callback([json, gather] {
        const auto report = gather();
        print(json->count() > 0 ? as_json(report) : as_text(report));
    });
    return command;
}

int run(int argc, char** argv) {
    CLI::App app("Shows a machine as rankrun sees it.", "rankrun-info");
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
