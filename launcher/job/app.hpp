// The programs of a job, each run by a block of its ranks.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rankrun::launcher {

/// An entry of a host list or a host file.
struct Host {
    std::string name;
    int slots = 0;  ///< 0 if none were given
    std::string user;
    int most_slots = 0;  ///< even if they are oversubscribed; 0 for no limit
    bool operator==(const Host&) const = default;
    void fields(auto& io) { io(name, slots, user, most_slots); }
};

struct Setting {
    std::string name;
    std::optional<std::string> value;  ///< none: pass the launcher's own on
    void fields(auto& io) { io(name, value); }
};

struct App {
    std::vector<std::string> command;
    std::vector<Setting> settings;
    int size = 0;  ///< its ranks in the whole job; the last app has all that remain
    std::optional<int> rank_gpus, rank_cores;  ///< in every app or in none; 0 cores is an even share
    bool awaits_port = false;                  ///< its ranks start once something listens on {port}

    // Only in a spawned job, and under mpirun's command line.
    std::string file;         ///< to run, if the command's first word is a mere name
    std::string folder;       ///< to run in, and to look for the program in after PATH
    std::vector<Host> hosts;  ///< empty for the job's

    /// The value that `settings` give a variable, or "".
    std::string setting(std::string_view name) const;
    /// Its command's arguments and its settings' values.
    std::vector<std::string> texts() const;
    void fields(auto& io) {
        io(command, settings, size, rank_gpus, rank_cores, awaits_port, file, folder, hosts);
    }
};

/// The place in `apps` of the one that a rank runs.
std::size_t app_of(const std::vector<App>& apps, int rank);
int first_rank_of(const std::vector<App>& apps, std::size_t app);
/// Each host that the job or an app lists, once, in order of first mention.
std::vector<Host> distinct_hosts(const std::vector<App>& apps, const std::vector<Host>& listed);

/// From the value of a spawn's key "host", without any counts of slots.
std::vector<Host> spawn_hosts(std::string_view list);

}  // namespace rankrun::launcher
