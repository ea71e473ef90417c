// The start method of a launcher that an ssh relay has started. The launcher receives its job and node 0's
// contact info from the relay; see messages.hpp.
#include <array>

#include "io/console.hpp"
#include "ranks/signals.hpp"
#include "ranks/spawn.hpp"
#include "start/launcher.hpp"
#include "start/rendezvous/rendezvous.hpp"
#include "start/ssh/messages.hpp"
#include "wire/codec.hpp"
#include "wire/frames.hpp"

namespace rankrun::launcher::ssh {
namespace {

bool tell_relay(const Up& message) {
    return write_fully(kExtraDescriptor, wire::frame(wire::encode(message))) == 0;
}

// Waits for the relay's next message. There is no timeout here: the relay kills this process at its deadline.
template <class Message>
Message await_relay(wire::FrameReader& frames) {
    for (std::array<char, 65536> buffer;;) {
        if (const auto frame = frames.next()) return std::get<Message>(wire::decode<Down>(*frame));
        const ssize_t count = ::read(kExtraDescriptor, buffer.data(), buffer.size());
        if (count <= 0) throw Error(std::string(kLauncherFlag) + " is only for rankrun's own use");
        frames.feed({buffer.data(), static_cast<std::size_t>(count)});
    }
}

class RemoteLauncher : public LocalLauncher {
public:
    RemoteLauncher(const Task& task, wire::FrameReader& frames)
        : LocalLauncher(task.spec, os::Environment::current(), "remote", "ssh started it"), frames_(frames) {
        role.launcher = task.launcher;
        role.launchers = task.launchers;
        role.is_remote = role.has_starter = role.has_relay = true;
        role.listed_as = task.listed_as;
    }

private:
    Rendezvous rendezvous() override {
        Rendezvous meeting{.meet = [this](const ContactInfo&,
                                          const auto& deliver) { deliver(await_relay<Go>(frames_).hub); },
                           .hooks = {.pass_on_status = tell_relay}};
        if (role.launcher == 0 && role.launchers > 1)
            meeting.hub = listen_for_launchers(spec_.rendezvous, role, /*one_host=*/false);
        meeting.hub.contact_info.is_prompt = true;
        tell_relay(Ready{meeting.hub.contact_info});
        return meeting;
    }

    wire::FrameReader& frames_;
};

}  // namespace

int run_remote_launcher() {
    wire::FrameReader frames(kFrameLimit);
    const Task task = await_relay<Task>(frames);
    take_over_signals();  // the relay may forward a signal as soon as this launcher has sent Ready
    return RemoteLauncher(task, frames).run();
}

}  // namespace rankrun::launcher::ssh
