// The messages on an ssh session's stdin and stdout. The starter is the rankrun that the user ran. On each
// host, ssh runs a relay, which starts that host's launcher. The launchers then connect to each other as they
// do under srun.
//
//     starter                  relay            launcher
//        |<-- kMark, version ----|                  |   the starter skips a login script's earlier output
//        |-------- Task -------->|------ Task ----->|
//        |<------- Ready --------|<----- Ready -----|   node 0's Ready carries its contact info
//        |--------- Go --------->|------- Go ------>|   sent once all launchers are ready
//        |<-- Data, Credit ----->|                  |   stdin, stdout and stderr
//        |<------- Beat -------->|                  |   heartbeats
//        |-------- Raise ------->|                  |   signals
//        |<----- JobStatus ------|<--- JobStatus ---|
//        |<------- Ended --------|                  |
//
// Data is sent only while the receiver has granted credit, so a stalled reader never blocks the other
// messages. Each end treats a long silence as the loss of the other. Only kMark and the frame with the
// version have the same format in every version of rankrun. After them, the relay wraps what it writes in
// packets; see packets.hpp.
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

/// Returns how many heartbeat intervals of silence end a session. The limit is generous because an ssh
/// connection cannot be reopened, and TCP can keep it silent for twice as long as the network was down. If
/// launchers may rejoin the job, the session lasts as long as they keep trying.
inline int beats_of_silence(const HubOptions& job) {
    return job.failure.recovers() ? (1 + kTimeoutsToRejoin) * kBeatsPerTimeout : 2 * kBeatsPerTimeout + 2;
}

struct Task {
    JobSpec spec;
    int launcher = 0, launchers = 1;
    std::string listed_as, folder;
    std::uint32_t umask = 0;
    std::vector<Setting> environment;
    std::uint32_t user = 0;
    void fields(auto& io) { io(spec, launcher, launchers, listed_as, folder, umask, environment, user); }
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

/// Returns the default command for reaching a host, which --ssh replaces.
inline std::vector<std::string> usual_ssh() {
    return {"ssh", "-x", "-o", "BatchMode=yes", "-o", "ConnectTimeout=8"};
}

/// Runs the relay, which talks to the starter on stdin and stdout.
[[noreturn]] void run_relay();
/// Runs the launcher that the relay starts in the job's folder and environment. Returns the code to exit
/// with.
int run_remote_launcher();

}  // namespace rankrun::launcher::ssh
