// The rendezvous server, which launchers use under torchrun's command line or with a range of nodes. In those
// cases every launcher may run the same command line, and so may not know its own number.
//
//     launcher -> server    JoinRequest: which job it belongs to, and its --node-rank if it has one
//     server -> launcher    Admission: its number and the hub's contact info, or the reason for a refusal
//
// The launcher that runs the server is node 0. It admits the others once enough of them have joined. With a
// fixed number of nodes the server then stops listening, so that rank 0 can use the port. With a range, the
// leader keeps a server open, which gives launchers that join later the contact info but no number.
#include "start/rendezvous/rendezvous.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <algorithm>
#include <filesystem>
#include <list>

#include "io/console.hpp"
#include "io/limits.hpp"
#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "link/contact_info.hpp"
#include "link/dialer.hpp"
#include "link/keyed_channel.hpp"
#include "start/rendezvous/place.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

struct JoinRequest {
    std::string job, host;
    std::optional<int> number;
    std::string program;      ///< for messages
    std::string fingerprint;  ///< equal for the launchers of one job
    /// The job's name, if its server closes as soon as the job has all of its nodes.
    std::string passing_name;
    void fields(auto& io) { io(job, host, number, program, fingerprint, passing_name); }
};

struct Admission {
    std::string refusal;
    int launcher = 0, launchers = 0;
    ContactInfo contact_info;
    bool is_busy = false;  ///< the refusal holds only until another job has left the port
    void fields(auto& io) { io(refusal, launcher, launchers, contact_info, is_busy); }
};

// Accepts join requests, and refuses those from the launchers of other jobs.
class RendezvousServer {
public:
    struct Client {
        std::optional<KeyedChannel> channel;
        Listener::Ticket ticket;
        std::optional<JoinRequest> request;  // set once the launcher counts as joined

        void answer(const Admission& admission) { channel->send_message(wire::encode(admission)); }
    };

    struct Handlers {
        std::function<void(Client&, JoinRequest)> on_request;  // called only for launchers of this job
        std::function<void(bool had_another_key)> on_gone;
    };

    // `own` describes this launcher, and `most` is how many launchers the job may have.
    RendezvousServer(EventLoop& loop, os::UniqueFd socket, std::string key, JoinRequest own, int most,
                     Handlers handlers)
        : loop_(loop),
          key_(std::move(key)),
          own_(std::move(own)),
          most_(most),
          handlers_(std::move(handlers)),
          listener_(
              loop, std::move(socket), [this](os::UniqueFd each) { accept(std::move(each)); },
              /*vital=*/false) {}

    // Returns the clients that have joined and are still connected.
    std::vector<Client*> present() {
        std::vector<Client*> found;
        for (Client& each : clients_) {
            if (each.request && each.channel->open()) found.push_back(&each);
        }
        return found;
    }

private:
    void accept(os::UniqueFd socket) {
        clients_.remove_if([](Client& each) { return !each.channel->open(); });
        Client& client = clients_.emplace_back();
        client.ticket = listener_.await_authentication(most_, [&client] { client.channel->close(); });
        client.channel.emplace(
            loop_, std::move(socket), wire::Handshake::Role::server, key_,
            [&client] { client.ticket.reset(); },
            [this, &client](std::string_view bytes) { hear(client, wire::decode<JoinRequest>(bytes)); },
            [this, &client](const std::string&) { handlers_.on_gone(client.channel->refused()); });
    }

    void hear(Client& client, JoinRequest request) const {
        if (request.job != own_.job) {
            const bool is_busy = !own_.passing_name.empty() && !request.passing_name.empty() &&
                                 request.passing_name != own_.passing_name;
            return client.answer({.refusal = fmt::format("the launcher on {} has {}, and this one differs",
                                                         own_.host, own_.job),
                                  .is_busy = is_busy});
        }
        if (request.fingerprint == own_.fingerprint) return handlers_.on_request(client, std::move(request));
        client.answer({fmt::format(
            "another job meets there: its launcher on {} runs {}, and has other arguments, -x settings, "
            "another working folder or another RANKRUN_JOB_ID. Give each job its own -d or address; "
            "if this is the same job, set RANKRUN_JOB_ID to one name on all of its nodes",
            own_.host, own_.program)});
    }

    EventLoop& loop_;
    std::string key_;
    JoinRequest own_;
    int most_;
    Handlers handlers_;
    std::list<Client> clients_;
    Listener listener_;
};

// Returns the value that identifies this job to the server: its name, if the user gave one. Otherwise, a job
// that launchers may join at any time can be identified only by what it runs, and in which folder.
std::string fingerprint_of(const HubOptions& job, const RendezvousOptions& options,
                           const os::Environment& environment) {
    if (std::string name = given_job_name(environment); !name.empty() || !job.is_open()) return name;
    if (!options.job_name.empty()) return options.job_name;
    std::vector<App> apps = job.apps;
    std::vector<std::string>& command = apps.front().command;
    if (options.ignores_interpreter) command.erase(command.begin());
    std::error_code unknown;
    for (App& app : apps) app.traits = {};  // these depend on the files that a node has
    return wire::keyed_digest(std::filesystem::current_path(unknown).string(), wire::encode(apps));
}

// Returns the endpoints at which to probe a launcher. An address that this host also has, such as docker0's,
// is left out unless there is no other: this host would refuse the connection, and the launcher would seem
// dead.
std::vector<os::Endpoint> conclusive_endpoints(const Contact& contact) {
    std::vector<os::Endpoint> ways = ways_to(contact);
    const auto is_own = [](const os::Endpoint& way) { return is_this_host(way.host); };
    if (!std::ranges::all_of(ways, is_own)) std::erase_if(ways, is_own);
    return ways;
}

class RendezvousRound {
public:
    RendezvousRound(const HubOptions& job, RendezvousPlace& place, JoinRequest own)
        : job_(job), place_(place), own_(std::move(own)) {}

    /// If the nodes `start_together`, as the tasks of a step do, one that is turned away will not come again.
    Admission serve(const HubListener& server, const ContactInfo& contact_info, bool start_together) {
        start_together_ = start_together;
        admission_.contact_info = contact_info;
        server_.emplace(loop_, os::UniqueFd(::fcntl(server.socket.get(), F_DUPFD_CLOEXEC, 0)),
                        server.contact_info.key, own_, *job_.node_rules.most,
                        RendezvousServer::Handlers{
                            .on_request = [this](RendezvousServer::Client& client,
                                                 JoinRequest request) { admit(client, std::move(request)); },
                            .on_gone = [this](bool had_another_key) { on_gone(had_another_key); }});
        review();
        return wait([this] {
            return fmt::format("{} of {} nodes came to {}", server_->present().size() + 1,
                               *job_.node_rules.most, place_.name());
        });
    }

    /// Returns an Admission with zero launchers if this launcher has become the `server` in the meantime.
    /// That happens once the endpoint's name leads here, or once another job has left the port.
    Admission call(HubListener& server) {
        claimed_ = &server;
        again_.start({});
        return wait([this] {
            return fmt::format("{} {}{}", admitted_ ? "too few nodes came to" : "no launcher answered at",
                               place_.name(), failures_);
        });
    }

    /// For node 0: tries to join an earlier job that may still be running. If there is none, this takes the
    /// job lock and returns an Admission with zero launchers.
    Admission call_earlier_job() {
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
    Admission wait(const std::function<std::string()>& state) {
        Timer notice(loop_, [&] {
            say_notices(job_.verbosity, {fmt::format("so far, {}; waiting for up to {}", state(),
                                                     duration_text(job_.timeouts.startup))});
        });
        Timer deadline(loop_, [&] {
            throw Error(fmt::format("within {}, {}", duration_text(job_.timeouts.startup), state()));
        });
        notice.start(std::chrono::seconds(5));
        deadline.start(job_.timeouts.startup);
        loop_.run([this](const std::exception& error) {
            admission_.refusal = error.what();
            loop_.stop();
        });
        if (!admission_.refusal.empty()) throw Error(admission_.refusal);
        return admission_;
    }

    void dial() {
        const std::optional<JobFile> file = place_.read();
        if (may_serve_ && earlier_job_is_gone(file)) return loop_.stop();
        if (claimed_ != nullptr && place_.file().empty() && place_.may_serve()) *claimed_ = place_.claim();
        if (claimed_ != nullptr && claimed_->socket) return loop_.stop();
        const RendezvousPlace::Ways ways = place_.look_up(file);
        if (ways.endpoints.empty() && !place_.is_folder()) failures_ = ", whose name is unknown";
        if (ways.endpoints.empty())
            return again_.start(std::chrono::milliseconds(place_.is_folder() ? 20 : 500));
        has_called_ = true;
        called_at_ = Clock::now();
        const auto on_open = [this](KeyedChannel& channel) {
            admitted_ = true;
            failures_.clear();
            again_.stop();
            channel.send_message(wire::encode(own_));
        };
        const auto on_message = [this](std::string_view bytes) {
            admission_ = wire::decode<Admission>(bytes);
            dialer_->close();
            if (!admission_.is_busy) return loop_.stop();
            admitted_ = false;
            met_another_job_ = true;
            failures_ = "; " + std::exchange(admission_, {}).refusal;
            again_.start(std::chrono::milliseconds(200));
        };
        dialer_.emplace(
            loop_, ways.endpoints, ways.key,
            Dialer::Handlers{on_open, on_message, [this](const std::string& why) { on_close(why); },
                             [this] { on_no_way(); }});
        // Dial again after this time, because TCP's own retries have backed off to longer intervals by then.
        again_.start(std::chrono::seconds(place_.is_folder() ? 3 : 10));
    }

    // An earlier job is gone once no launcher holds the job lock and every candidate is known to have ended.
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
            probes_.emplace_back(loop_, conclusive_endpoints(candidate), file->link_key,
                                 Dialer::Handlers{[](KeyedChannel&) {}, [](std::string_view) {},
                                                  [](const std::string&) {}, on_no_way});
        }
        return has_called_ && probes_.empty() && place_.lock().hold_first();
    }

    // With a range of nodes, the request may have arrived just as the first round closed, so try once more.
    // The same goes for a named job, whose call may have reached another job's server just as that one
    // closed.
    void on_close(const std::string& why) {
        const bool was_just_late =
            !own_.passing_name.empty() && Clock::now() - called_at_ < std::chrono::seconds(2);
        if ((!job_.is_open() && !met_another_job_ && !was_just_late) || std::exchange(called_again_, true))
            throw Error(fmt::format("the launcher at {} gave up ({})", place_.name(), why));
        again_.start({});
    }

    void on_no_way() {
        failures_ = dialer_->failures();
        if (dialer_->refusal() == Dialer::Refusal::other_key && !place_.is_folder())
            throw Error(fmt::format("the launcher at {} has another key; {}", place_.name(),
                                    place_.advice_on_keys()));
        if (dialer_->refusal() == Dialer::Refusal::other_version) throw Error(failures_.substr(2));
        again_.start(std::chrono::milliseconds(100));
    }

    void on_gone(bool had_another_key) {
        if (had_another_key && !place_.is_folder() && !std::exchange(told_of_keys_, true)) {
            say("turned away a node with another key, or another version of rankrun; " +
                place_.advice_on_keys());
            if (start_together_) last_chance_.start(std::chrono::seconds(10));
        }
        review();
    }

    void admit(RendezvousServer::Client& client, JoinRequest request) {
        const std::vector<RendezvousServer::Client*> others = server_->present();
        const auto has_its_number = [&request](const RendezvousServer::Client* each) {
            return each->request->number == request.number;
        };
        if (request.number && (request.number == own_.number || std::ranges::any_of(others, has_its_number)))
            return client.answer({fmt::format("another node has --node-rank {} already", *request.number)});
        if (admission_.launchers > 0 && !job_.is_open())
            client.answer({"the job has all of its nodes already"});
        if (admission_.launchers > 0) return;
        client.request = std::move(request);
        review();
    }

    void review() {
        const auto count = std::ssize(server_->present()) + 1;
        if (count == *job_.node_rules.most) return finish();
        if (count <
            std::max(job_.node_rules.least.value_or(*job_.node_rules.most), job_.node_rules.spares + 1))
            return last_call_.stop();
        if (!last_call_.active()) last_call_.start(job_.node_rules.last_call);
    }

    void finish() {
        if (admission_.launchers > 0) return;
        std::vector<RendezvousServer::Client*> others = server_->present();
        std::ranges::stable_sort(others, [](const auto* a, const auto* b) {
            return std::tie(a->request->number, a->request->host) <
                   std::tie(b->request->number, b->request->host);
        });
        admission_.launchers = static_cast<int>(others.size()) + 1;
        Admission theirs = admission_;
        for (RendezvousServer::Client* const each : others) {
            ++theirs.launcher;
            each->answer(theirs);
        }
        loop_.stop();
    }

    const HubOptions& job_;
    RendezvousPlace& place_;
    JoinRequest own_;
    Admission admission_;
    EventLoop loop_;

    std::optional<RendezvousServer> server_;
    Timer last_call_{loop_, [this] { finish(); }};
    Timer last_chance_{loop_, [] { throw Error("the step's other nodes have not joined since then"); }};
    bool told_of_keys_ = false, start_together_ = false;

    std::optional<Dialer> dialer_;
    Timer again_{loop_, [this] { dial(); }};
    bool may_serve_ = false, has_called_ = false;
    Time called_at_;
    std::list<Dialer> probes_;
    std::vector<Contact> ended_;  // the earlier job's candidates that are known to have ended
    std::string failures_;
    bool admitted_ = false, called_again_ = false, met_another_job_ = false;
    HubListener* claimed_ = nullptr;
};

// Gives the hub's contact info to launchers that join a running job.
class JoinServer : public JoinPoint {
public:
    JoinServer(EventLoop& loop, RendezvousPlace& place, HubListener server, const JoinRequest& own, int nodes,
               const ContactInfo& hub)
        : loop_(loop),
          place_(place),
          file_{server.contact_info, hub.key},
          server_(loop, std::move(server.socket), server.contact_info.key, own, nodes,
                  {[hub, nodes](RendezvousServer::Client& client, const JoinRequest&) {
                       client.answer({"", kNoLauncher, nodes, hub});
                   },
                   [](bool) {}}) {}

    void publish(const std::vector<Contact>& candidates) override {
        file_.candidates = candidates;
        loop_.in_background(place_.writing(file_), [](bool) {});
    }

private:
    EventLoop& loop_;
    RendezvousPlace& place_;
    JobFile file_;
    RendezvousServer server_;
};

// Sets the hooks that let launchers join the running job. `server` is node 0's listening socket. A launcher
// that is elected later has none, so it opens a new one and publishes it in the job file.
void let_joiners_in(Rendezvous& meeting, const std::shared_ptr<RendezvousPlace>& place, HubListener server,
                    const JoinRequest& own, int nodes) {
    meeting.hooks.admit_joiners = [place, own, nodes,
                                   kept = std::make_shared<HubListener>(std::move(server))](
                                      EventLoop& loop, const ContactInfo& hub) {
        return std::make_unique<JoinServer>(
            loop, *place, kept->socket ? std::move(*kept) : place->listen_anywhere(), own, nodes, hub);
    };
    meeting.hooks.pass_on_status = [place](const JobStatus& status) {
        if (status.unlinked.empty() && !status.is_followers) place->withdraw();
        return false;
    };
}

}  // namespace

Rendezvous meet_at_server(const HubOptions& job, const RendezvousOptions& options, Role& role,
                          const os::Environment& environment) {
    const auto place = std::make_shared<RendezvousPlace>(
        options, role, job.is_open() && job.node_rules.failover, environment);
    const JoinRequest own{options.agreed_options,
                          host_name(),
                          options.node_rank,
                          printable(job.apps.front().command.at(0)),
                          fingerprint_of(job, options, environment),
                          job.is_open() || options.node_rank ? "" : options.job_name};
    Rendezvous meeting;
    Admission admission;
    if (place->may_serve() && !place->file().empty())
        admission = RendezvousRound(job, *place, own).call_earlier_job();
    HubListener server = admission.launchers == 0 && place->may_serve() ? place->claim() : HubListener();
    if (admission.launchers == 0 && !server.socket)
        admission = RendezvousRound(job, *place, own).call(server);
    if (server.socket) {
        meeting.hub = listen_for_launchers(options, role, place->on_loopback());
        place->writing({server.contact_info})();
        raise_open_file_limit();
        try {
            admission =
                RendezvousRound(job, *place, own)
                    .serve(server, meeting.hub.contact_info, !role.scheduler.step.empty() && !job.is_open());
        } catch (const Error&) {
            place->withdraw();
            throw;
        }

    } else {
        if (!place->file().empty()) place->lock().hold();
        role.warnings.clear();  // node 0 prints them
    }
    role.launcher = admission.launcher;
    role.launchers = admission.launchers;
    role.open = job.is_open();
    if (role.open) let_joiners_in(meeting, place, std::move(server), own, *job.node_rules.most);
    meeting.meet = [contact_info = admission.contact_info](const ContactInfo&, const auto& deliver) {
        deliver(contact_info);
    };
    return meeting;
}

}  // namespace rankrun::launcher
