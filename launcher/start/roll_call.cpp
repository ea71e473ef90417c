#include "start/roll_call.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <algorithm>
#include <filesystem>

#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "link/dialer.hpp"
#include "start/hosts.hpp"
#include "start/meeting.hpp"
#include "start/roll_desk.hpp"
#include "start/roll_place.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

// Where launchers may join at any time, only what they run tells jobs apart, unless the user names the job.
std::string fingerprint_of(const JobSpec& spec, const os::Environment& environment) {
    if (std::string name = given_job_name(environment); !name.empty() || !spec.is_open()) return name;
    if (!spec.torch.run_id.empty() && spec.torch.run_id != "none") return spec.torch.run_id;
    std::vector<App> apps = spec.apps;
    std::vector<std::string>& command = apps.front().command;
    if (command.size() > 1 && spec.dialect == Dialect::torchrun && command[1] == "-u")
        command.erase(command.begin());  // each node finds its own Python
    std::error_code unknown;
    return wire::keyed_digest(std::filesystem::current_path(unknown).string(), wire::encode(apps));
}

Caller own_call(const JobSpec& spec, const os::Environment& environment) {
    const std::string range = fmt::format("{}:{}", spec.node_rules.least.value_or(*spec.nodes), *spec.nodes);
    return {spec.dialect != Dialect::torchrun
                ? "-N " + range
                : fmt::format("--rdzv-id {} and --nnodes {}{}", spec.torch.run_id, range,
                              spec.node_rank ? "" : " with c10d"),
            host_name(), spec.node_rank, printable(spec.apps.front().command.at(0)),
            fingerprint_of(spec, environment)};
}

// An address that this host has as well, such as docker0's, would refuse in that launcher's place.
std::vector<os::Endpoint> ways_that_tell(const Contact& contact) {
    std::vector<os::Endpoint> ways = ways_to(contact);
    const auto is_own = [](const os::Endpoint& way) { return is_this_host(way.host); };
    if (!std::ranges::all_of(ways, is_own)) std::erase_if(ways, is_own);
    return ways;
}

class RollCall {
public:
    RollCall(const JobSpec& spec, RollPlace& place, Caller own)
        : spec_(spec), place_(place), own_(std::move(own)) {}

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

    Roll call() {
        again_.start({});
        return wait([this] {
            return fmt::format("{} {}{}", admitted_ ? "too few nodes came to" : "no launcher answered at",
                               place_.name(), failures_);
        });
    }

    /// For node 0. If no earlier job is there, it gives a roll of no launchers, and holds the lock.
    Roll call_earlier_job() {
        may_serve_ = true;
        again_.start({});
        return wait([this] {
            return fmt::format(
                "an earlier job at {} has not answered, but may still be running{}. If it is not, "
                "remove {}",
                place_.name(), failures_, place_.file());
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
        const std::optional<JobFile> file = place_.read();
        if (may_serve_ && earlier_job_is_gone(file)) return loop_.stop();
        const RollPlace::Ways ways = place_.look_up(file);
        if (ways.endpoints.empty()) return again_.start(std::chrono::milliseconds(20));
        has_called_ = true;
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
            loop_, ways.endpoints, ways.key,
            Dialer::Handlers{on_open, on_message, [this](const std::string& why) { on_close(why); },
                             [this] { on_no_way(); }});
        again_.start(
            std::chrono::seconds(place_.is_folder() ? 3 : 10));  // sooner than TCP would try again, by then
    }

    // It is, once no launcher holds the lock and each that could be elected is known to have ended.
    bool earlier_job_is_gone(const std::optional<JobFile>& file) {
        if (!file) return place_.lock().hold_first();
        probes_.clear();
        for (const Contact& candidate : file->candidates) {
            if (std::ranges::any_of(ended_, [&](const Contact& each) { return each.is_same(candidate); }))
                continue;
            const auto on_no_way = [this, candidate, index = probes_.size()] {
                if (std::next(probes_.begin(), static_cast<long>(index))->was_refused())
                    ended_.push_back(candidate);
            };
            probes_.emplace_back(loop_, ways_that_tell(candidate), file->link_key,
                                 Dialer::Handlers{[](KeyedChannel&) {}, [](std::string_view) {},
                                                  [](const std::string&) {}, on_no_way});
        }
        return has_called_ && probes_.empty() && place_.lock().hold_first();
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
    RollPlace& place_;
    Caller own_;
    Roll roll_;
    EventLoop loop_;

    std::optional<RollDesk> desk_;
    Timer last_call_{loop_, [this] { finish(); }};
    bool told_of_keys_ = false;

    std::optional<Dialer> dialer_;
    Timer again_{loop_, [this] { dial(); }};
    bool may_serve_ = false, has_called_ = false;
    std::list<Dialer> probes_;
    std::vector<Contact> ended_;  // candidates of the earlier job
    std::string failures_;
    bool admitted_ = false, called_again_ = false;
};

// Gives latecomers the hub's invitation.
class OpenDesk : public Entrance {
public:
    OpenDesk(EventLoop& loop, RollPlace& place, HubListener desk, const Caller& own, int nodes,
             const Invitation& hub)
        : loop_(loop),
          place_(place),
          file_{desk.invitation, hub.key},
          desk_(loop, std::move(desk.socket), desk.invitation.key, own, nodes,
                {[hub, nodes](RollDesk::Visitor& visitor, const Caller&) {
                     visitor.answer({"", kNoLauncher, nodes, hub});
                 },
                 [](bool) {}}) {}

    void publish(const std::vector<Contact>& candidates) override {
        file_.candidates = candidates;
        loop_.in_background(place_.writing(file_), [](bool) {});
    }

private:
    EventLoop& loop_;
    RollPlace& place_;
    JobFile file_;
    RollDesk desk_;
};

// `desk` is node 0's. A successor has none, and opens one that the file leads to.
void let_latecomers_in(Gathering& gathering, const std::shared_ptr<RollPlace>& place, HubListener desk,
                       const Caller& own, int nodes) {
    gathering.admit_latecomers = [place, own, nodes, kept = std::make_shared<HubListener>(std::move(desk))](
                                     EventLoop& loop, const Invitation& hub) {
        return std::make_unique<OpenDesk>(
            loop, *place, kept->socket ? std::move(*kept) : place->listen_anywhere(), own, nodes, hub);
    };
    gathering.pass_on_status = [place](const JobStatus& status) {
        if (!status.unlinked) place->vacate();
        return false;
    };
}

}  // namespace

Gathering call_the_roll(const JobSpec& spec, Context& context, const os::Environment& environment) {
    const auto place = std::make_shared<RollPlace>(spec, environment);
    const Caller own = own_call(spec, environment);
    Gathering gathering;
    Roll roll;
    if (place->may_serve() && !place->file().empty()) roll = RollCall(spec, *place, own).call_earlier_job();
    HubListener desk = roll.launchers == 0 && place->may_serve() ? place->claim() : HubListener();
    if (desk.socket) {
        gathering.hub = listen_for_launchers(spec, environment, place->on_loopback());
        place->writing({desk.invitation})();
        const rlimit files = raise_open_file_limit();
        try {
            roll = RollCall(spec, *place, own).serve(desk, gathering.hub.invitation);
        } catch (const Error&) {
            place->vacate();
            throw;
        }
        ::setrlimit(RLIMIT_NOFILE, &files);  // the ranks' is taken from this
    } else {
        if (roll.launchers == 0) roll = RollCall(spec, *place, own).call();
        if (!place->file().empty()) place->lock().hold();
        context.warnings.clear();  // node 0 gives them
    }
    context.launcher = roll.launcher;
    context.launchers = roll.launchers;
    context.open = spec.is_open();
    if (context.open) let_latecomers_in(gathering, place, std::move(desk), own, *spec.nodes);
    gathering.meet = [invitation = roll.invitation](const Invitation&, const auto& deliver) {
        deliver(invitation);
    };
    return gathering;
}

}  // namespace rankrun::launcher
