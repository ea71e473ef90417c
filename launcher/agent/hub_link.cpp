#include "agent/hub_link.hpp"

#include <fmt/core.h>
#include <utility>

#include "agent/report_file.hpp"
#include "job/placeholders.hpp"
#include "link/addresses.hpp"
#include "os/random.hpp"
#include "ranks/variables.hpp"

namespace rankrun::launcher {

HubLink::HubLink(EventLoop& loop, Setup& setup, Forwarder& output, Handlers handlers)
    : loop_(loop),
      setup_(setup),
      output_(output),
      handlers_(std::move(handlers)),
      timer_(loop, [this] { wake(); }),
      report_(loop, output, setup.spec.summary),
      rendezvous_(loop, setup) {}

Membership::Settings HubLink::settings() const {
    const JobSpec& spec = setup_.spec;
    const Role& role = setup_.role;
    const Invitation& hub = setup_.hub.invitation;
    const Duration arrival_limit = 6 * spec.connect_limit();  // a slow node finds its GPUs in this time too
    return {.self = {.id = std::stoull(os::random_hex(16), nullptr, 16) | 1,
                     .launcher = role.launcher,
                     .node_rank = spec.node_rank,
                     .host = host_name(),
                     .contact = own_,
                     .rules = {spec.silence_limit(), spec.failure.recovers(), spec.node_rules.failover}},
            .leader = role.launcher == 0 ? std::nullopt : std::optional<Contact>(hub),
            .open = role.open,
            .dial_limit = hub.is_prompt ? spec.connect_limit() : arrival_limit,
            .speaks = role.mode == Mode::joined || role.launcher == 1,
            .hub = {.job_id = setup_.id,
                    .host = host_name(),
                    .launchers = role.launchers,
                    .arrival_limit = arrival_limit,
                    .under_slurm = setup_.inherited.has("SLURM_JOB_ID"),
                    .keeps_verdict = role.relayed}};
}

void HubLink::open() {
    const JobSpec& spec = setup_.spec;
    const Role& role = setup_.role;
    const Invitation& hub = setup_.hub.invitation;
    os::UniqueFd listener = std::move(setup_.hub.socket);
    if (listener) own_ = hub;
    if (role.launcher != 0 && spec.node_rules.failover) {
        try {
            HubListener own = listen_for_launchers(spec, setup_.inherited, hub.addresses.empty());
            listener = std::move(own.socket);
            own_ = own.invitation;
            own_->key = hub.key;
        } catch (const Error&) {
            loop_.post([error = std::current_exception()] { std::rethrow_exception(error); });  // to the hub
        }
    }
    const Membership::Settings chosen = settings();
    membership_.emplace(spec, chosen, Clock::now());
    const auto on_input = [this](const net::Input& input) { run(membership_->handle(input, Clock::now())); };
    if (role.has_links()) {
        dialed_.emplace(loop_,
                        DialedLinks::Settings{hub.key, chosen.self.id, spec.connect_limit(), spec.port_range,
                                              role.launchers > Dispatch::kFewLaunchers},
                        on_input);
    }
    if (listener) {
        accepted_.emplace(loop_, std::move(listener),
                          AcceptedLinks::Settings{hub.key, role.launchers, spec.connect_limit()}, on_input);
    }
    if (leads() && setup_.hooks.admit_latecomers) entrance_ = setup_.hooks.admit_latecomers(loop_, hub);
    if (role.has_links()) loop_.post([this] { wake(); });
}

void HubLink::send(Event event) {
    loop_.post([this, stamped = Stamped<Event>{generation_, std::move(event)}]() mutable {
        run(membership_->send(std::move(stamped), Clock::now()));
    });
}

void HubLink::tell_hub(Hub::Input input) {
    loop_.post([this, input = std::move(input)]() mutable {
        run(membership_->tell_hub(std::move(input), Clock::now()));
    });
}

void HubLink::ranks_are_gone() {
    loop_.post([this] { run(membership_->ranks_are_gone(Clock::now())); });
}

void HubLink::wake() {
    wakes_at_.reset();
    if (dialed_) dialed_->report_progress();
    if (accepted_) accepted_->report_progress();
    run(membership_->wake(Clock::now()));
}

// One effect that fails must not keep the rest from being carried out.
void HubLink::run(Membership::Effects effects) {
    for (Effect& effect : effects)
        loop_.call([&] { std::visit([this](auto& content) { this->carry_out(content); }, effect); });
    const std::optional<Time> deadline = membership_->deadline();
    if (deadline == wakes_at_) return;
    wakes_at_ = deadline;
    if (deadline) {
        timer_.start(*deadline - Clock::now());
    } else {
        timer_.stop();
    }
}

void HubLink::close() {
    entrance_.reset();
    if (dialed_) dialed_->close();
    if (accepted_) accepted_->close();
}

void HubLink::carry_out(const net::Send& send) {
    if (send.connections.empty()) return;
    if (send.connections[0] > 0) return dialed_->send(send.connections[0], *send.message);
    accepted_->send(send);
}

void HubLink::carry_out(const net::Abort& abort) {
    if (abort.connection > 0) return dialed_->abort(abort.connection);
    accepted_->abort(abort.connection);
}

void HubLink::carry_out(const Obey& obey) {
    generation_ = obey.order().generation;
    if (std::holds_alternative<Finish>(obey.order().message)) {
        entrance_.reset();
        if (!leads()) close();
    }
    handlers_.on_order(obey.order());
}

void HubLink::carry_out(const Detached& detached) {
    generation_ = 0;
    was_detached_ = true;
    entrance_.reset();
    behind_report_.reset();
    handlers_.on_detached(detached.kills);
}

void HubLink::carry_out(const Attached& attached) {
    setup_.role.launcher = attached.launcher;
    if (was_detached_) send_offer();
}

void HubLink::carry_out(GaveUp& gave_up) {
    const Invitation& hub = setup_.hub.invitation;
    if (gave_up.why.empty()) {
        gave_up.why = fmt::format(
            "cannot reach launcher {} on {} at port {}{}; name a network that the nodes share with "
            "--interface",
            hub.launcher, hub.host, hub.port, dialed_->failures());
    }
    close();
    handlers_.on_gave_up(gave_up);
}

void HubLink::carry_out(const Elected& elected) {
    accepted_->begin_term(elected.term);
    setup_.folders.inherit_from(elected.job_id);
    if (!elected.rules.report.empty() && !report_.is_open())
        open_report_file(elected.rules.applied_to(setup_.spec), elected.job_id, elected.ranks,
                         /*continues=*/true);
    own_->launcher = elected.launcher;
    if (setup_.hooks.admit_latecomers) entrance_ = setup_.hooks.admit_latecomers(loop_, *own_);
}

void HubLink::carry_out(const CandidatesChanged& changed) {
    if (entrance_) entrance_->publish(changed.candidates);
}

void HubLink::carry_out(const AllLeft& /*left*/) {
    alone_ = true;
    if (when_alone_) std::exchange(when_alone_, {})();
}

void HubLink::when_alone(Callback done) {
    if (alone_) return done();
    when_alone_ = std::move(done);
}

void HubLink::open_report(Record::Values circumstances) {
    circumstances_ = std::move(circumstances);
    report_awaits_layout_ = setup_.spec.expands && has_placeholder(setup_.spec.report, {"nranks"});
    if (!setup_.spec.report.empty() && !report_awaits_layout_)
        open_report_file(setup_.spec, setup_.id, 0, requeues_in(setup_.inherited) > 0);
}

void HubLink::open_report_file(const JobSpec& spec, const std::string& job_id, int ranks, bool continues) {
    report_.open(report_path(spec, job_id, ranks), job_id, continues, [this] {
        if (const auto prepare = std::exchange(behind_report_, {})) carry_out(*prepare);
    });
}

void HubLink::record_end(int code) {
    report_.write(membership_->hub()->last_record(code));
    report_.show_summary();
}

void HubLink::carry_out(Record& record) {
    if (record.event == std::string_view("job_started")) {
        record.values.insert(record.values.end(), circumstances_.begin(), circumstances_.end());
        if (report_awaits_layout_)
            open_report_file(setup_.spec, setup_.id, membership_->hub()->ranks(),
                             requeues_in(setup_.inherited) > 0);
    }
    report_.write(record);
}

void HubLink::carry_out(const Hub::Prepare& prepare) {
    if (report_.opening()) {
        behind_report_ = prepare;
        return;
    }
    rendezvous_.make(
        prepare.attempt, prepare.several_hosts, accepted_ ? accepted_->reached_address() : "127.0.0.1",
        [this, attempt = prepare.attempt](const Rendezvous& made) {
            if (setup_.spec.keep_files && setup_.spec.coord_dir.empty() && !made.rrun_dir.empty())
                send(Notice{"keeping the coordination files in " + setup_.folders.private_folder()});
            tell_hub(Hub::Prepared{attempt, made});
        });
}

}  // namespace rankrun::launcher
