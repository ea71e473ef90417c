// What Open MPI's MCA parameters and Hydra's variables have in common.
#include <algorithm>

#include "cli/mpirun/line.hpp"
#include "cli/text_file.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

bool is_listed(const std::string& name, const char* patterns) {
    return std::ranges::any_of(os::split(patterns, ','),
                               [&name](const std::string& each) { return os::matches(name, {each}); });
}

}  // namespace

const MpirunVariable* VariableTable::find(const std::string& name) const {
    const auto found = std::ranges::find_if(
        honoured, [&name](const MpirunVariable& row) { return is_listed(name, row.names); });
    return found == honoured.end() ? nullptr : &*found;
}

bool VariableTable::steers(const std::string& name, const std::string& value) const {
    const auto has_it = [&name](const Refusal& row) { return is_listed(name, row.names); };
    return find(name) != nullptr || (is_on(value) && std::ranges::any_of(refused, has_it));
}

void VariableTable::apply(MpirunLine& line, const std::string& name, const std::string& value,
                          const std::string& origin) const {
    if (const MpirunVariable* const row = find(name))
        return row->flag != nullptr ? apply_as(line, row->flag, {name, value})
                                    : row->read(line, {name, value});
    for (const auto& [names, advice] : refused) {
        if (is_listed(name, names) && is_on(value)) cannot_honour(name + origin, advice);
    }
}

Coverage VariableTable::coverage() const {
    Coverage coverage{.title = title, .accepted = accepted, .refused = refused};
    for (const MpirunVariable& row : honoured) coverage.honoured.append(row.names).append(",");
    return coverage;
}

bool is_on(const std::string& value) {
    return !os::matches(
        value, {"", "0", "-1", "f", "false", "False", "FALSE", "n", "no", "NO", "off", "OFF", "disabled"});
}

std::string without_quotes(const std::string& text) {
    return text.size() > 1 && text.starts_with('"') && text.ends_with('"') ? text.substr(1, text.size() - 2)
                                                                           : text;
}

void read_ports(MpirunLine& line, const Given& given) {
    std::string range = given.text;
    if (range.empty() || range == "0:0") return;
    std::ranges::replace(range, '-', ':');
    if (range.find(':') == std::string::npos || range.find(',') != std::string::npos)
        cannot_honour(given.option + '=' + given.text,
                      "rankrun needs one range of ports, as in --port-range");
    apply_as(line, "--port-range", {given.option, range});
}

// Slurm itself sets these variables to --external-launcher, which is for the originals' daemons.
void read_srun_arguments(MpirunLine& line, const Given& given) {
    for (const std::string& word : split_words(given.text)) {
        if (word != "--external-launcher" && line.sources.environment.has("SLURM_JOB_ID"))
            line.options.start.srun_arguments.push_back(word);
    }
}

}  // namespace rankrun::launcher
