// --stall-timeout, on one launcher: tells whether its ranks have shown no life for that long.
//
//     lively --no life for the limit--> quiet, which is said again after each further limit
//     quiet --life--> lively
//
// Life is output, a touch of the heartbeat file, a rank's start or end, and being held up by rankrun itself.
// Within the --startup-timeout, so is a new height of the ranks' memory: importing a framework can take
// minutes, without a word. Time is counted in ticks, so the launcher's own suspension does not count.
#pragma once

#include "io/event_loop.hpp"
#include "job/spec.hpp"

namespace rankrun::launcher {

class StallWatch {
public:
    struct Handlers {
        std::function<Time()> latest_output;  ///< or start
        std::function<bool()> held_up;
        std::function<std::vector<pid_t>()> running;
        std::function<void(bool quiet)> on_change;
    };

    StallWatch(EventLoop& loop, const JobSpec& spec, Handlers handlers);

    /// For each attempt. It does nothing without a --stall-timeout.
    void begin(std::string heartbeat_file);
    void end() { timer_.stop(); }
    /// Without waiting for the next tick.
    void look_for_life();

private:
    struct Signs {
        Time output;
        std::int64_t heartbeat = 0, most_memory = 0;
        std::size_t ranks = 0;
        bool operator==(const Signs&) const = default;
    };
    void tick();

    const JobSpec& spec_;
    Handlers handlers_;
    std::string heartbeat_file_;
    Time starting_until_;
    Signs signs_;
    int silent_ticks_ = 0;
    bool quiet_ = false;
    Timer timer_;
};

}  // namespace rankrun::launcher
