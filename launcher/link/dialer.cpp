#include "link/dialer.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "os/system_error.hpp"

namespace rankrun::launcher {

Dialer::Dialer(EventLoop& loop, std::vector<os::Endpoint> addresses, std::string key, Handlers handlers)
    : loop_(loop),
      addresses_(std::move(addresses)),
      key_(std::move(key)),
      handlers_(std::move(handlers)),
      stagger_(loop, [this] { try_next(); }) {
    stagger_.start({});
}

bool Dialer::has_answer() const {
    return std::ranges::any_of(candidates_,
                               [](const Candidate& each) { return each.channel && each.channel->open(); });
}

std::string Dialer::failures() const {
    std::string text;
    for (const Candidate& each : candidates_)
        text += fmt::format("; {}: {}", each.address.host, each.failure.empty() ? "no answer" : each.failure);
    return text;
}

void Dialer::close() {
    stagger_.stop();
    for (Candidate& candidate : candidates_) {
        candidate.connected.reset();
        if (candidate.channel) candidate.channel->close();
    }
}

void Dialer::abort() {
    if (open_) channel().abort();
    close();
}

void Dialer::try_next() {
    constexpr auto kHeadStart = std::chrono::milliseconds(500);
    if (candidates_.size() == addresses_.size()) {
        const auto failed = [](const Candidate& tried) { return !tried.failure.empty(); };
        if (std::ranges::all_of(candidates_, failed)) handlers_.on_no_way();
        return;
    }
    Candidate& candidate = candidates_.emplace_back();
    candidate.address = addresses_[candidates_.size() - 1];
    try {
        candidate.socket = os::begin_connect_tcp(candidate.address);
    } catch (const os::SystemError& error) {
        return fail(candidate, error.code());
    }
    candidate.connected.emplace(loop_, candidate.socket.get(), Watch::For::writing,
                                [this, &candidate] { greet(candidate); });
    candidate.connected->start();
    stagger_.start(kHeadStart);
}

void Dialer::greet(Candidate& candidate) {
    candidate.connected.reset();
    if (const int code = os::connect_error(candidate.socket.get()); code != 0) return fail(candidate, code);
    candidate.channel.emplace(
        loop_, std::move(candidate.socket), wire::Handshake::Role::client, key_,
        [this, &candidate] { adopt(candidate); }, handlers_.on_message,
        [this, &candidate](const std::string& why) { fail(candidate, why); });
}

void Dialer::adopt(Candidate& candidate) {
    stagger_.stop();
    candidates_.remove_if([&candidate](const Candidate& other) { return &other != &candidate; });
    open_ = true;
    handlers_.on_open(channel());
}

void Dialer::fail(Candidate& candidate, int code) {
    if (code == ECONNREFUSED) refusal_ = std::max(refusal_, Refusal::no_listener);
    fail(candidate, std::generic_category().message(code));
}

void Dialer::fail(Candidate& candidate, const std::string& why) {
    if (open_) return handlers_.on_close(why);
    if (candidate.channel && candidate.channel->refused())
        refusal_ = std::max(
            refusal_, candidate.channel->has_other_version() ? Refusal::other_version : Refusal::other_key);
    candidate.failure = why;
    stagger_.start({});
}

}  // namespace rankrun::launcher
