#include "start/roll_call.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <algorithm>

#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "link/dialer.hpp"
#include "start/roll_desk.hpp"
#include "start/roll_place.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

Caller own_call(const JobSpec& spec) {
    const std::string range = fmt::format("{}:{}", spec.node_rules.least.value_or(*spec.nodes), *spec.nodes);
    return {spec.dialect != Dialect::torchrun
                ? "-N " + range
                : fmt::format("--rdzv-id {} and --nnodes {}{}", spec.torch.run_id, range,
                              spec.node_rank ? "" : " with c10d"),
            host_name(), spec.node_rank};
}

class RollCall {
public:
    RollCall(const JobSpec& spec, const RollPlace& place)
        : spec_(spec), place_(place), own_(own_call(spec)) {}

    Roll serve(const HubListener& desk, const Invitation& invitation) {
        roll_.invitation = invitation;
        desk_.emplace(
            loop_, os::UniqueFd(::fcntl(desk.socket.get(), F_DUPFD_CLOEXEC, 0)), desk.invitation.key, own_,
            *spec_.nodes,
            RollDesk::Handlers{.on_call = [this](RollDesk::Visitor& visitor,
                                                 Caller caller) { admit(visitor, std::move(caller)); },
                               .on_gone = [this](bool had_another_key) { on_gone(had_another_key); }});
        review();
        return wait([this] {
            return fmt::format("{} of {} nodes came to {}", desk_->present().size() + 1, *spec_.nodes,
                               place_.name());
        });
    }

    /// With `patience`, it gives a roll of no launchers if nobody has answered by then.
    Roll call(std::optional<Duration> patience = {}) {
        gives_up_at_ = patience ? std::optional(Clock::now() + *patience) : std::nullopt;
        again_.start({});
        return wait([this] {
            return fmt::format("{} {}{}", admitted_ ? "too few nodes came to" : "no launcher answered at",
                               place_.name(), failures_);
        });
    }

private:
    Roll wait(const std::function<std::string()>& state) {
        Timer notice(loop_, [&] {
            say_notices(spec_, {fmt::format("so far, {}; waiting for up to {}", state(),
                                            duration_text(spec_.startup_timeout))});
        });
        Timer deadline(loop_, [&] {
            throw Error(fmt::format("within {}, {}", duration_text(spec_.startup_timeout), state()));
        });
        notice.start(std::chrono::seconds(5));
        deadline.start(spec_.startup_timeout);
        loop_.run([this](const std::exception& error) {
            roll_.refusal = error.what();
            loop_.stop();
        });
        if (!roll_.refusal.empty()) throw Error(roll_.refusal);
        return roll_;
    }

    void dial() {
        if (dialer_ && gives_up_at_ && Clock::now() >= *gives_up_at_) return loop_.stop();
        const std::optional<Invitation> desk = place_.look_up();
        if (!desk) return gives_up_at_ ? loop_.stop() : again_.start(std::chrono::milliseconds(20));
        const auto on_open = [this](KeyedChannel& channel) {
            admitted_ = true;
            failures_.clear();
            again_.stop();
            channel.send_message(wire::encode(own_));
        };
        const auto on_message = [this](std::string_view bytes) {
            roll_ = wire::decode<Roll>(bytes);
            dialer_->close();
            loop_.stop();
        };
        dialer_.emplace(
            loop_, desk->ways(), desk->key,
            Dialer::Handlers{on_open, on_message, [this](const std::string& why) { on_close(why); },
                             [this] { on_no_way(); }});
        again_.start(
            std::chrono::seconds(place_.is_folder() ? 3 : 10));  // sooner than TCP would try again, by then
    }

    // With a range, it may have called just as the roll was closed.
    void on_close(const std::string& why) {
        if (!spec_.is_open() || std::exchange(called_again_, true))
            throw Error(fmt::format("the launcher at {} gave up ({})", place_.name(), why));
        again_.start({});
    }

    void on_no_way() {
        failures_ = dialer_->failures();
        if (failures_.find("another token") != std::string::npos && !place_.is_folder())
            throw Error(fmt::format("the launcher at {} has another key; {}", place_.name(),
                                    place_.advice_on_keys()));
        if (failures_.find("use one version") != std::string::npos) throw Error(failures_.substr(2));
        again_.start(std::chrono::milliseconds(100));
    }

    void on_gone(bool had_another_key) {
        if (had_another_key && !place_.is_folder() && !std::exchange(told_of_keys_, true))
            say("turned away a node with another key, or another version of rankrun; " +
                place_.advice_on_keys());
        review();
    }

    void admit(RollDesk::Visitor& visitor, Caller caller) {
        const std::vector<RollDesk::Visitor*> others = desk_->present();
        const auto has_its_number = [&caller](const RollDesk::Visitor* each) {
            return each->caller->number == caller.number;
        };
        if (caller.number &&
            (caller.number == own_.number || std::any_of(others.begin(), others.end(), has_its_number)))
            return visitor.answer({fmt::format("another node has --node-rank {} already", *caller.number)});
        if (roll_.launchers > 0)
            return spec_.is_open() ? void() : visitor.answer({"the job has all of its nodes already"});
        visitor.caller = std::move(caller);
        review();
    }

    void review() {
        const auto count = std::ssize(desk_->present()) + 1;
        if (count == *spec_.nodes) return finish();
        if (count < std::max(spec_.node_rules.least.value_or(*spec_.nodes), spec_.node_rules.spares + 1))
            return last_call_.stop();
        if (!last_call_.active()) last_call_.start(spec_.node_rules.last_call);
    }

    void finish() {
        if (roll_.launchers > 0) return;
        std::vector<RollDesk::Visitor*> others = desk_->present();
        std::stable_sort(others.begin(), others.end(), [](const auto* a, const auto* b) {
            return std::tie(a->caller->number, a->caller->host) <
                   std::tie(b->caller->number, b->caller->host);
        });
        roll_.launchers = static_cast<int>(others.size()) + 1;
        Roll theirs = roll_;
        for (RollDesk::Visitor* const each : others) {
            ++theirs.launcher;
            each->answer(theirs);
        }
        loop_.stop();
    }

    const JobSpec& spec_;
    const RollPlace& place_;
    Caller own_;
    Roll roll_;
    EventLoop loop_;

    std::optional<RollDesk> desk_;
    Timer last_call_{loop_, [this] { finish(); }};
    bool told_of_keys_ = false;

    std::optional<Dialer> dialer_;
    Timer again_{loop_, [this] { dial(); }};
    std::optional<Time> gives_up_at_;
    std::string failures_;
    bool admitted_ = false, called_again_ = false;
};

// `desk` is node 0's. A successor has none, and can open one only where a file leads to it.
void let_latecomers_in(Gathering& gathering, const JobSpec& spec, const RollPlace& place, HubListener desk) {
    gathering.admit_latecomers = [&spec, place, kept = std::make_shared<HubListener>(std::move(desk))](
                                     EventLoop& loop, const Invitation& hub) {
        if (!kept->socket && place.is_folder()) *kept = place.claim();
        const auto on_call = [hub, &spec](RollDesk::Visitor& visitor, const Caller&) {
            visitor.answer({"", kNoLauncher, *spec.nodes, hub});
        };
        return !kept->socket ? nullptr
                             : std::make_shared<RollDesk>(loop, std::move(kept->socket), kept->invitation.key,
                                                          own_call(spec), *spec.nodes,
                                                          RollDesk::Handlers{on_call, [](bool) {}});
    };
    gathering.pass_on_status = [place](const JobStatus& status) {
        if (!status.unlinked) place.vacate();
        return false;
    };
}

}  // namespace

Gathering call_the_roll(const JobSpec& spec, Context& context, const os::Environment& environment) {
    const RollPlace place(spec, environment);
    Gathering gathering;
    Roll roll;
    // A job may have outlived its node 0, or be choosing a successor just now.
    if (place.may_serve() && place.is_folder())
        roll = RollCall(spec, place)
                   .call(spec.node_rules.failover ? 3 * link_timeout(environment) : Duration(0));
    HubListener desk = roll.launchers == 0 && place.may_serve() ? place.claim() : HubListener();
    if (desk.socket) {
        gathering.hub = listen_for_launchers(spec, environment, place.on_loopback());
        const rlimit files = raise_open_file_limit();
        try {
            roll = RollCall(spec, place).serve(desk, gathering.hub.invitation);
        } catch (const Error&) {
            place.vacate();
            throw;
        }
        ::setrlimit(RLIMIT_NOFILE, &files);  // the ranks' is taken from this
    } else {
        if (roll.launchers == 0) roll = RollCall(spec, place).call();
        context.warnings.clear();  // node 0 gives them
    }
    context.launcher = roll.launcher;
    context.launchers = roll.launchers;
    context.open = spec.is_open();
    if (context.open) let_latecomers_in(gathering, spec, place, std::move(desk));
    gathering.meet = [invitation = roll.invitation](const Invitation&, const auto& deliver) {
        deliver(invitation);
    };
    return gathering;
}

}  // namespace rankrun::launcher
