#include "ranks/libraries.hpp"

#include <dlfcn.h>
#include <sys/auxv.h>

#include "job/exit_codes.hpp"
#include "os/text.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {

std::map<std::string, std::string> libraries_of(const std::string& word, const os::Environment& environment) {
    Dl_info loader{};
    if (word.starts_with('-') || ::dladdr(reinterpret_cast<void*>(::getauxval(AT_BASE)), &loader) == 0)
        return {};
    std::map<std::string, std::string> files;
    try {
        const std::string path = Program({word}, environment).path();
        const CommandResult listed =
            run_command({loader.dli_fname, "--list", path}, environment, std::chrono::minutes(1));
        for (const std::string& line : os::split(listed.output, '\n')) {  // NAME => FILE (ADDRESS)
            if (!line.starts_with('\t')) continue;
            const std::size_t arrow = line.find(" => "), file = arrow == std::string::npos ? 1 : arrow + 4;
            files[line.substr(1, line.find(' ') - 1)] = line.substr(file, line.rfind(" (") - file);
        }
    } catch (const ExitError&) {
        // It is no program.
    }
    return files;
}

}  // namespace rankrun::launcher
