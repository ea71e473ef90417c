#include "cli/suggestions.hpp"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

struct Foreign {
    const char* names;
    const char* advice;
};

// Options of mpirun, Hydra, torchrun and srun, with advice on what to use instead.
constexpr std::array kForeignOptions = std::to_array<Foreign>({
    {"npernode ppn nproc-per-node ntasks-per-node", "rankrun's form is -n"},
    {"ntasks", "rankrun's form is --total"},
    {"nnodes", "rankrun's form is -N"},
    {"genv env export", "rankrun's form is -x VAR=VALUE, and all variables are passed on anyway"},
    {"mca gmca", "rankrun's form is -x OMPI_MCA_NAME=VALUE"},
    {"cpus-per-task cpus-per-proc", "rankrun places ranks by -n and --cpus-per-rank"},
    {"app configfile multi-prog", "rankrun's form is --app-file"},
    {"with-ft", "rankrun's form is --on-failure continue"},
    {"gpus-per-task", "rankrun's form is --gpus-per-rank"},
    {"report-bindings display-map", "rankrun's form is --dry-run, or -v"},
    {"output-filename log-dir", "rankrun's form is --output-dir"},
    {"prepend-rank label tee", "rankrun's form is --tag-output"},
    {"max-restarts", "rankrun's form is --on-failure restart --max-failures N"},
    {"master-addr master-port rdzv-endpoint", "rankrun's form is --coord-addr HOST:PORT"},
    {"oversubscribe allow-run-as-root standalone", "rankrun does not need it"},
    {"host", "rankrun's form is -H"},
    {"machinefile", "rankrun's form is --hostfile"},
    {"nodelist gres gpus-per-node overlap mpi", "give it to salloc or sbatch, or pass it on with --srun-arg"},
});

std::size_t edit_distance(const std::string& from, const std::string& to) {
    std::vector<std::size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        std::size_t diagonal = row[0]++;
        for (std::size_t i = 1; i < row.size(); ++i) {
            const std::size_t best =
                std::min({row[i] + 1, row[i - 1] + 1, diagonal + (letter == to[i - 1] ? 0 : 1)});
            diagonal = std::exchange(row[i], best);
        }
    }
    return row.back();
}

}  // namespace

std::string advice_on_option(const std::string& word, const std::vector<std::string>& known) {
    const bool one_dash = !word.starts_with("--");
    std::string name = word.substr(0, word.find('=')).substr(one_dash ? 1 : 2);
    std::ranges::replace(name, '_', '-');
    for (const Foreign& foreign : kForeignOptions) {
        const std::vector<std::string> names = os::split(foreign.names, ' ');
        if (std::ranges::find(names, name) != names.end()) return foreign.advice;
    }
    const std::string nearest = nearest_option(name, known, one_dash);
    return nearest.empty() ? "" : "did you mean --" + nearest + '?';
}

std::string nearest_option(std::string name, const std::vector<std::string>& known, bool one_dash) {
    constexpr std::size_t kLongest = 40;
    name.resize(std::min(name.size(), kLongest));
    std::string nearest;
    std::size_t least = one_dash ? (name.size() > 5 ? 2 : 1) : (name.size() > 3 ? 3 : 1);
    for (const std::string& option : known) {
        const bool shortened = !one_dash && name.size() > 2 && option.starts_with(name);
        const std::size_t distance = shortened ? 1 : edit_distance(name, option);
        if (distance >= least || (one_dash && option[0] != name[0])) continue;
        least = distance;
        nearest = option;
    }
    return nearest;
}

}  // namespace rankrun::launcher
