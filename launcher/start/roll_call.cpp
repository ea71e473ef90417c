#include "start/roll_call.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "link/dialer.hpp"
#include "os/system_error.hpp"
#include "start/hosts.hpp"
#include "start/key_file.hpp"
#include "start/meeting.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

struct Caller {
    std::string job, host;
    std::optional<int> number;
    void fields(auto& io) { io(job, host, number); }
};

struct Roll {
    std::string refusal;
    int launcher = 0, launchers = 0;
    Invitation invitation;
    void fields(auto& io) { io(refusal, launcher, launchers, invitation); }
};

bool stays_here(const std::string& host) {
    return host == "localhost" || os::is_loopback(host);
}

bool leads_here(const std::string& host) {
    if (is_this_host(host)) return true;
    const std::vector<std::string> addresses = os::resolve(host);
    return std::any_of(addresses.begin(), addresses.end(), is_this_host);
}

class RollCall {
public:
    RollCall(const JobSpec& spec, const os::Environment& environment)
        : spec_(spec),
          endpoint_(os::Endpoint::parse(spec.torch.endpoint)),
          key_(shared_key(environment)),
          own_{fmt::format("--rdzv-id {} and --nnodes {}:{}", spec.torch.run_id, spec.torch.least_nodes,
                           *spec.nodes),
               host_name(), spec.node_rank} {}

    /// Nothing if another launcher is to serve.
    os::UniqueFd claim_endpoint() const {
        if (!(spec_.node_rank      ? spec_.node_rank == 0
              : spec_.torch.serves ? *spec_.torch.serves
                                   : leads_here(endpoint_.host)))
            return {};
        try {
            return os::listen_tcp({stays_here(endpoint_.host) ? "127.0.0.1" : "", endpoint_.port});
        } catch (const os::SystemError& error) {
            if (spec_.node_rank || error.code() != EADDRINUSE) throw;
            return {};
        }
    }

    Roll serve(os::UniqueFd socket, const Invitation& invitation) {
        roll_.invitation = invitation;
        const Listener listener(loop_, std::move(socket),
                                [this](os::UniqueFd each) { accept(std::move(each)); });
        review();
        return wait([this] {
            return fmt::format("{} of {} nodes came to {}", present().size() + 1, *spec_.nodes,
                               endpoint_.text());
        });
    }

    Roll call() {
        again_.start({});
        return wait([this] {
            return fmt::format("{} {}{}", admitted_ ? "too few nodes came to" : "no launcher answered at",
                               endpoint_.text(), failures_);
        });
    }

    bool on_loopback() const { return stays_here(endpoint_.host); }

private:
    struct Visitor {
        std::optional<KeyedChannel> channel;
        std::optional<Caller> caller;
    };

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

    std::string on_keys() const {
        return fmt::format(
            "this node's is {}. Copy ~/.config/rankrun/key from one node to the others, or set RANKRUN_TOKEN "
            "to "
            "the same secret on each",
            key_.source == "RANKRUN_TOKEN" ? key_.source : "in " + key_.source);
    }

    void dial() {
        std::vector<os::Endpoint> ways;
        for (const std::string& address : os::resolve(endpoint_.host))
            ways.push_back({address, endpoint_.port});
        dialer_.emplace(loop_, ways, key_.secret,
                        Dialer::Handlers{.on_open =
                                             [this](KeyedChannel& channel) {
                                                 admitted_ = true;
                                                 failures_.clear();
                                                 again_.stop();
                                                 channel.send_message(wire::encode(own_));
                                             },
                                         .on_message =
                                             [this](std::string_view bytes) {
                                                 roll_ = wire::decode<Roll>(bytes);
                                                 dialer_->close();
                                                 loop_.stop();
                                             },
                                         .on_close =
                                             [this](const std::string& why) {
                                                 throw Error(fmt::format("the launcher at {} gave up ({})",
                                                                         endpoint_.text(), why));
                                             },
                                         .on_no_way = [this] { on_no_way(); }});
        again_.start(std::chrono::seconds(10));  // sooner than TCP would try again, by then
    }

    void on_no_way() {
        failures_ = dialer_->failures();
        if (failures_.find("another token") != std::string::npos)
            throw Error(fmt::format("the launcher at {} has another key; {}", endpoint_.text(), on_keys()));
        if (failures_.find("use one version") != std::string::npos) throw Error(failures_.substr(2));
        again_.start(std::chrono::milliseconds(100));
    }

    void accept(os::UniqueFd socket) {
        constexpr int kSpare = 128;
        auto strangers = std::ssize(visitors_) - std::ssize(present());
        visitors_.remove_if([&](Visitor& each) {
            return !each.channel->open() || (!each.caller && strangers-- > *spec_.nodes + kSpare);
        });
        Visitor& visitor = visitors_.emplace_back();
        visitor.channel.emplace(
            loop_, std::move(socket), wire::Handshake::Role::server, key_.secret, [] {},
            [this, &visitor](std::string_view bytes) { admit(visitor, wire::decode<Caller>(bytes)); },
            [this, &visitor](const std::string&) {
                if (visitor.channel->refused() && !std::exchange(told_of_keys_, true))
                    say("turned away a node with another key, or another version of rankrun; " + on_keys());
                review();
            });
    }

    void admit(Visitor& visitor, Caller caller) {
        const std::vector<Visitor*> others = present();
        std::string refusal;
        if (caller.job != own_.job || caller.number.has_value() != own_.number.has_value()) {
            refusal = fmt::format("the launcher at {} has {}{}, and this one differs", endpoint_.text(),
                                  own_.job, own_.number ? "" : " with c10d");
        } else if (caller.number && std::any_of(others.begin(), others.end(), [&](Visitor* each) {
                       return each->caller->number == caller.number;
                   })) {
            refusal = fmt::format("another node has --node-rank {} already", *caller.number);
        } else if (roll_.launchers > 0) {
            refusal = "the job has all of its nodes already";
        }
        if (!refusal.empty()) return visitor.channel->send_message(wire::encode(Roll{refusal}));
        visitor.caller = std::move(caller);
        review();
    }

    std::vector<Visitor*> present() {
        std::vector<Visitor*> found;
        for (Visitor& each : visitors_) {
            if (each.caller && each.channel->open()) found.push_back(&each);
        }
        return found;
    }

    void review() {
        const auto count = std::ssize(present()) + 1;
        if (count == *spec_.nodes) return finish();
        if (count < spec_.torch.least_nodes) return last_call_.stop();
        if (!last_call_.active()) last_call_.start(spec_.torch.last_call);
    }

    void finish() {
        if (roll_.launchers > 0) return;
        std::vector<Visitor*> others = present();
        std::stable_sort(others.begin(), others.end(), [](Visitor* a, Visitor* b) {
            return std::tie(a->caller->number, a->caller->host) <
                   std::tie(b->caller->number, b->caller->host);
        });
        roll_.launchers = static_cast<int>(others.size()) + 1;
        Roll theirs = roll_;
        for (Visitor* const each : others) {
            ++theirs.launcher;
            each->channel->send_message(wire::encode(theirs));
        }
        loop_.stop();
    }

    const JobSpec& spec_;
    os::Endpoint endpoint_;
    SharedKey key_;
    Caller own_;
    Roll roll_;
    EventLoop loop_;

    std::list<Visitor> visitors_;
    Timer last_call_{loop_, [this] { finish(); }};
    bool told_of_keys_ = false;

    std::optional<Dialer> dialer_;
    Timer again_{loop_, [this] { dial(); }};
    std::string failures_;
    bool admitted_ = false;
};

}  // namespace

Gathering call_the_roll(const JobSpec& spec, Context& context, const os::Environment& environment) {
    RollCall call(spec, environment);
    Gathering gathering;
    Roll roll;
    if (os::UniqueFd endpoint = call.claim_endpoint()) {
        gathering.hub = listen_for_launchers(spec, environment, call.on_loopback());
        const rlimit files = raise_open_file_limit();
        roll = call.serve(std::move(endpoint), gathering.hub.invitation);
        ::setrlimit(RLIMIT_NOFILE, &files);  // the ranks' is taken from this
    } else {
        roll = call.call();
        context.warnings.clear();  // node 0 gives them
    }
    context.launcher = roll.launcher;
    context.launchers = roll.launchers;
    gathering.meet = [invitation = roll.invitation](const Invitation&, const auto& deliver) {
        deliver(invitation);
    };
    return gathering;
}

}  // namespace rankrun::launcher
