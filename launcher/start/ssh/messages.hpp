// What travels on an ssh session's stdin and stdout. The starter is the rankrun that the user typed. On each
// host a relay runs that host's launcher, and the launchers then link up as they do under srun.
//
//     starter                relay                launcher
//        |<-- the mark, and the version --|                  what a login script printed before that is
//        skipped
//        |-------- Task ------->|------- Task ------->|
//        |<------- Ready -------|<------ Ready -------|      node 0's has the invitation
//        |--------- Go -------->|-------- Go -------->|      once all are ready
//        |<-- Data, Credit, Beat; Raise -->|                 stdin, stdout, stderr and signals
//        |<----- JobStatus -----|<---- JobStatus -----|
//        |<------- Ended -------|
//
// Data is sent only against credit, so a stalled reader never holds up the rest. Either end takes silence for
// the other's loss. Only the mark and the version's frame keep their form in every version.
#pragma once

#include <variant>

#include "job/role.hpp"
#include "job/spec.hpp"
#include "link/contact_info.hpp"
#include "membership/timing.hpp"

namespace rankrun::launcher::ssh {

constexpr const char* kRelayFlag = "--ssh-relay";
constexpr const char* kLauncherFlag = "--ssh-launcher";
constexpr std::string_view kMark = "\n\001rankrun is here\001\n";
constexpr std::size_t kFrameLimit = std::size_t{64} << 20;
constexpr std::int64_t kWindow = std::int64_t{512} * 1024;
constexpr int kBeatsPerTimeout = 10;

/// How many beats of silence end a session. An ssh connection cannot be dialed afresh, and TCP can keep it
/// silent for twice as long as the network was down. Where launchers may rejoin, it lasts as long as they
/// try.
inline int beats_of_silence(const HubOptions& job) {
    return job.failure.recovers() ? (1 + kTimeoutsToRejoin) * kBeatsPerTimeout : 2 * kBeatsPerTimeout + 2;
}

struct Task {
    JobSpec spec;
    int launcher = 0, launchers = 1;
    std::string listed_as, folder;
    std::uint32_t umask = 0;
    std::vector<Setting> environment;
    bool as_another_user = false;
    void fields(auto& io) {
        io(spec, launcher, launchers, listed_as, folder, umask, environment, as_another_user);
    }
};

struct Ready {
    ContactInfo hub;

    void fields(auto& io) { io(hub); }
};

struct Go {
    ContactInfo hub;

    void fields(auto& io) { io(hub); }
};

struct Data {
    int stream = 0;
    std::string bytes;  ///< empty at the end of stdin
    void fields(auto& io) { io(stream, bytes); }
};

struct Credit {
    std::int64_t bytes = 0;
    void fields(auto& io) { io(bytes); }
};

struct Raise {
    int signal = 0;
    void fields(auto& io) { io(signal); }
};

struct Beat {};

struct Ended {
    int code = 0;
    void fields(auto& io) { io(code); }
};

using Down = std::variant<Task, Go, Data, Credit, Raise, Beat>;
using Up = std::variant<Ready, JobStatus, Data, Credit, Beat, Ended>;

/// The command that reaches a host, unless the job names another.
inline std::vector<std::string> usual_ssh() {
    return {"ssh", "-T", "-x", "-o", "BatchMode=yes", "-o", "ConnectTimeout=8"};
}

/// Talks on stdin and stdout.
[[noreturn]] void run_relay();
/// The relay starts this in the job's folder and environment. Returns the code to exit with.
int run_remote_launcher();

}  // namespace rankrun::launcher::ssh
