#include "cli/help.hpp"

#include <strings.h>
#include <algorithm>

#include "cli/dialect.hpp"
#include "cli/option_table.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

constexpr const char* kUsage = "Usage: rankrun [options] [--] PROGRAM [ARGS...]\n";
constexpr const char* kExamples =
    R"(Runs a program as many ranks, each bound to its GPU and the cores near it.

  rankrun ./app                      one rank for each GPU
  salloc -N2 --gpus=8 rankrun ./app  one job on two Slurm nodes
  rankrun-mpirun, rankrun-torchrun   take the originals' command lines
  rankrun-info stacks                names the rank that hangs
  rankrun-info doctor                checks this machine

  -n N, --total N       ranks on each node, or in the whole job
  -g 0,1                the GPUs to use
  -H a,b                run on these hosts, by ssh
  -x VAR[=VALUE]        set a variable for every rank
  --dry-run             show who would get which GPU and cores
  --tag-output          put [RANK] before each line
  --on-failure restart  start again when a rank dies
  --stall-timeout 10m   show the stacks and fail when no rank is active

The rest: rankrun --help TOPIC, where TOPIC is one of
  ranks programs placement nodes output pairs failure gpus general all
The manual: man rankrun, and the pages that it names.
)";
constexpr const char* kDurations =
    "\nDurations are written 500ms, 30s, 1h30m, 2d or as in Slurm, 1:30:00; a bare number is seconds.\n";

bool is_about(const OptionGroup& group, const std::string& topic) {
    return topic == "all" || std::ranges::any_of(os::split(group.title, ' '), [&](const std::string& word) {
               return ::strcasecmp(word.c_str(), topic.c_str()) == 0;
           });
}

}  // namespace

std::string help_text(const std::string& topic) {
    std::string text;
    for (const OptionGroup& group : option_table()) {
        if (!is_about(group, topic)) continue;
        text.append("\n").append(group.title).append(":\n");
        for (const OptionRow& row : group.rows) text += help_line({row.names, row.value, row.summary});
    }
    if (text.empty()) return std::string(kUsage) + kExamples;
    return kUsage + text + (text.find("TIME") == std::string::npos ? "" : kDurations);
}

}  // namespace rankrun::launcher
