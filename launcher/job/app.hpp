// The programs of a job, called apps. Each app is run by a consecutive block of the job's ranks.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace rankrun::launcher {

/// An entry of a host list or a host file.
struct Host {
    std::string name;
    int slots = 0;  ///< 0 if the entry gives no count
    std::string user;
    int most_slots = 0;  ///< a limit that holds even when oversubscribing; 0 for no limit
    int port = 0;        ///< of its sshd; 0 leaves that to ssh
    bool operator==(const Host&) const = default;
    void fields(auto& io) { io(name, slots, user, most_slots, port); }
};

struct Setting {
    std::string name;
    std::optional<std::string> value;  ///< without a value, the rank inherits the launcher's
    void fields(auto& io) { io(name, value); }
};

/// What an app's command and its scripts reveal about the program. cli/command_traits.hpp finds these.
struct CommandTraits {
    /// If the program is taken to use PyTorch, the reason, such as "train.py imports torch".
    std::string pytorch_reason;
    bool is_native = false;     ///< it is a binary that itself links CUDA, HIP, an MPI or UCX, and no Python
    bool sets_threads = false;  ///< it chooses its number of threads, and must not get OMP_NUM_THREADS
    bool imports_mpi4py = false;
    bool runs_mpirun = false;
    bool traps_usr = false;  ///< a script sets a trap for USR1 or USR2
    /// A script sets a trap, but none for USR1 or USR2. With a trap for EXIT, bash catches those too, and
    /// then exits.
    bool traps_only_other_signals = false;
    bool runs_pytorch_launcher = false;  ///< such as torchrun, which starts a process for each GPU by itself

    /// If it runs Apptainer or Singularity, the prefixes of that tool's variables, such as "APPTAINER".
    std::vector<std::string> container_prefixes;
    std::vector<std::string>
        container_settings;                     ///< the variables like APPTAINERENV_NAME that its scripts set
    bool cleans_environment = false;            ///< the container drops the variables that it inherits
    bool hides_tmp = false, hides_shm = false;  ///< the container has a /tmp, or a /dev/shm, of its own
    bool hides_pids = false;                    ///< the container has a pid namespace of its own
    bool evaluates_values = false;  ///< the container expands $ and ` in the variables that it is given

    void fields(auto& io) {
        io(pytorch_reason, is_native, sets_threads, imports_mpi4py, runs_mpirun, traps_usr,
           traps_only_other_signals, runs_pytorch_launcher, container_prefixes, container_settings,
           cleans_environment, hides_tmp, hides_shm, hides_pids, evaluates_values);
    }
};

struct App {
    std::vector<std::string> command;
    std::vector<Setting> settings;
    int size = 0;  ///< the app's ranks in the whole job; the last app gets all remaining ranks
    /// GPUs and cores per rank. Each is set in every app or in none. 0 cores means an even share.
    std::optional<int> rank_gpus, rank_cores;
    bool counts_gpus = false;  ///< the app's own line has --gpus-per-rank
    bool awaits_port = false;  ///< the app's ranks start once something listens on {port}
    bool is_service = false;   ///< the app's ranks are stopped once all other ranks have ended
    CommandTraits traits;

    // The fields below are set only in a spawned job, or by mpirun's command line.
    std::string file;         ///< the file to run, if command[0] is only the name that the program sees
    std::string folder;       ///< the working folder, which is also searched for the program after PATH
    std::vector<Host> hosts;  ///< empty means the job's hosts

    /// Returns the value that `settings` give a variable, or "" if they give none.
    std::string setting(std::string_view name) const;
    /// Returns the command's arguments, followed by the values of `settings`.
    std::vector<std::string> texts() const;
    void fields(auto& io) {
        io(command, settings, size, rank_gpus, rank_cores, counts_gpus, awaits_port, is_service, traits, file,
           folder, hosts);
    }
};

/// Returns the index in `apps` of the app that a rank runs.
std::size_t app_of(const std::vector<App>& apps, int rank);
int first_rank_of(const std::vector<App>& apps, std::size_t app);
/// Returns the first rank that runs no service.
int first_client_rank(const std::vector<App>& apps);
/// Returns for each of a job's ranks whether it runs a service. The list is empty if no app is one.
std::vector<bool> service_ranks(const std::vector<App>& apps, int ranks);
/// Returns each host that an app may run on, once, in order of first mention. An app without hosts of its own
/// uses `listed`, the job's list.
std::vector<Host> distinct_hosts(const std::vector<App>& apps, const std::vector<Host>& listed);

/// Parses the value of a spawn request's "host" key. Slot counts in the list are dropped.
std::vector<Host> spawn_hosts(std::string_view list);

}  // namespace rankrun::launcher
