#include "start/roll_desk.hpp"

#include <fmt/core.h>

#include "wire/codec.hpp"

namespace rankrun::launcher {

void RollDesk::Visitor::answer(const Roll& roll) {
    channel->send_message(wire::encode(roll));
}

RollDesk::RollDesk(EventLoop& loop, os::UniqueFd socket, std::string key, Caller own, int most,
                   Handlers handlers)
    : loop_(loop),
      key_(std::move(key)),
      own_(std::move(own)),
      most_(most),
      handlers_(std::move(handlers)),
      listener_(
          loop, std::move(socket), [this](os::UniqueFd each) { accept(std::move(each)); }, false) {}

std::vector<RollDesk::Visitor*> RollDesk::present() {
    std::vector<Visitor*> found;
    for (Visitor& each : visitors_) {
        if (each.caller && each.channel->open()) found.push_back(&each);
    }
    return found;
}

void RollDesk::accept(os::UniqueFd socket) {
    constexpr int kSpare = 128;
    auto strangers = std::ssize(visitors_) - std::ssize(present());
    visitors_.remove_if([&](Visitor& each) {
        return !each.channel->open() || (!each.caller && strangers-- > most_ + kSpare);
    });
    Visitor& visitor = visitors_.emplace_back();
    const auto hear = [this, &visitor](std::string_view bytes) {
        auto caller = wire::decode<Caller>(bytes);
        if (caller.job != own_.job)
            return visitor.answer(
                {fmt::format("the launcher on {} has {}, and this one differs", own_.host, own_.job)});
        if (caller.fingerprint == own_.fingerprint) return handlers_.on_call(visitor, std::move(caller));
        visitor.answer(
            {fmt::format("another job meets there: its launcher on {} runs {}, and has other arguments, -x "
                         "settings, another "
                         "working folder or another RANKRUN_JOB_ID. Give each job its own -d or address; if "
                         "this is the same "
                         "job, set RANKRUN_JOB_ID to one name on all of its nodes",
                         own_.host, own_.program)});
    };
    visitor.channel.emplace(
        loop_, std::move(socket), wire::Handshake::Role::server, key_, [] {}, hear,
        [this, &visitor](const std::string&) { handlers_.on_gone(visitor.channel->refused()); });
}

}  // namespace rankrun::launcher
