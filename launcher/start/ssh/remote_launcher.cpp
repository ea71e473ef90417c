#include <fcntl.h>

#include <array>

#include "io/console.hpp"
#include "io/limits.hpp"
#include "ranks/signals.hpp"
#include "ranks/spawn.hpp"
#include "start/launcher.hpp"
#include "start/meeting.hpp"
#include "start/ssh/messages.hpp"
#include "start/ssh/remote.hpp"
#include "wire/codec.hpp"
#include "wire/frames.hpp"

namespace rankrun::launcher::ssh {
namespace {

bool tell_relay(const Up& message) {
    return write_fully(kExtraDescriptor, wire::frame(wire::encode(message))) == 0;
}

// The relay has the deadline, and kills this process at it.
template <class Message>
Message await_relay(wire::FrameReader& frames) {
    for (std::array<char, 65536> buffer;;) {
        if (const auto frame = frames.next()) return std::get<Message>(wire::decode<Down>(*frame));
        const ssize_t count = ::read(kExtraDescriptor, buffer.data(), buffer.size());
        if (count <= 0) throw Error(std::string(kLauncherWord) + " is only for rankrun's own use");
        frames.feed({buffer.data(), static_cast<std::size_t>(count)});
    }
}

}  // namespace

int run_remote_launcher() {
    wire::FrameReader frames(kFrameLimit);
    const Task task = await_relay<Task>(frames);
    const os::Environment environment = os::Environment::current();
    const Context context{{.mode = Mode::remote,
                           .launcher = task.launcher,
                           .launchers = task.launchers,
                           .relayed = true,
                           .listed_as = task.listed_as}};
    take_over_signals();
    hide_inherited_descriptors();

    Gathering gathering{
        .meet = [&frames](const Invitation&, const auto& deliver) { deliver(await_relay<Go>(frames)); },
        .pass_on_status = tell_relay};
    if (task.launcher == 0 && task.launchers > 1)
        gathering.hub = listen_for_launchers(task.spec, environment, false);
    gathering.hub.invitation.is_prompt = true;
    tell_relay(Ready{gathering.hub.invitation});
    return run_launcher(task.spec, context, environment, {}, std::move(gathering));
}

}  // namespace rankrun::launcher::ssh
