#include "agent/hub_link.hpp"

#include <fmt/core.h>
#include <utility>

#include "job/placeholders.hpp"
#include "link/addresses.hpp"
#include "os/random.hpp"

namespace rankrun::launcher {

HubLink::HubLink(EventLoop& loop, Setup& setup, Forwarder& output, Handlers handlers)
    : loop_(loop),
      setup_(setup),
      output_(output),
      handlers_(std::move(handlers)),
      timer_(loop, [this] { wake(); }),
      report_(loop, output, setup.spec.report.summary),
      endpoints_(loop, setup) {}

Membership::Settings HubLink::settings() const {
    const JobSpec& spec = setup_.spec;
    const Role& role = setup_.role;
    const ContactInfo& hub = setup_.hub.contact_info;
    // This limit must also cover a slow node's discovery of its GPUs.
    const Duration arrival_limit = 6 * spec.timeouts.connect_limit();
    return {.self = {.id = std::stoull(os::random_hex(16), nullptr, 16) | 1,
                     .launcher = role.launcher,
                     .node_rank = spec.rendezvous.node_rank,
                     .host = host_name(),
                     .contact = own_,
                     .rules = {spec.silence_limit(), spec.failure.recovers(), spec.node_rules.failover}},
            .leader = role.launcher == 0 ? std::nullopt : std::optional<Contact>(hub),
            .open = role.open,
            .dial_limit = hub.is_prompt ? spec.timeouts.connect_limit() : arrival_limit,
            .speaks = role.has_own_console || role.launcher == 1,
            .hub = {.job_id = setup_.id,
                    .host = host_name(),
                    .launchers = role.launchers,
                    .arrival_limit = arrival_limit,
                    .under_slurm = !role.scheduler.job_id.empty(),
                    .keeps_verdict = role.has_starter}};
}

void HubLink::open() {
    const JobSpec& spec = setup_.spec;
    const Role& role = setup_.role;
    const ContactInfo& hub = setup_.hub.contact_info;
    os::UniqueFd listener = std::move(setup_.hub.socket);
    if (listener) own_ = hub;
    if (role.launcher != 0 && spec.node_rules.failover) {
        try {
            HubListener own = listen_for_launchers(spec.rendezvous, role, hub.addresses.empty());
            listener = std::move(own.socket);
            own_ = own.contact_info;
            own_->key = hub.key;
        } catch (const Error&) {
            // Rethrow the error from the loop, so that it is reported to the hub.
            loop_.post([error = std::current_exception()] { std::rethrow_exception(error); });
        }
    }
    const Membership::Settings chosen = settings();
    membership_.emplace(spec, chosen, Clock::now());
    const auto on_input = [this](const net::Input& input) { run(membership_->handle(input, Clock::now())); };
    if (role.has_links()) {
        dialed_.emplace(
            loop_,
            DialedLinks::Settings{hub.key, chosen.self.id, spec.timeouts.connect_limit(),
                                  spec.rendezvous.port_range, role.launchers > BroadcastTree::kFewLaunchers},
            on_input);
    }
    if (listener) {
        accepted_.emplace(loop_, std::move(listener),
                          AcceptedLinks::Settings{hub.key, role.launchers, spec.timeouts.connect_limit()},
                          on_input);
    }
    if (leads() && !spec.report.notify.empty())
        report_.start_notifying({spec.report.notify, setup_.inherited, setup_.id});
    if (leads() && setup_.hooks.admit_joiners) join_point_ = setup_.hooks.admit_joiners(loop_, hub);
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

void HubLink::quit() {
    has_quit_ = true;
    close();
}

void HubLink::wake() {
    wakes_at_.reset();
    if (dialed_) dialed_->report_progress();
    if (accepted_) accepted_->report_progress();
    run(membership_->wake(Clock::now()));
}

// One effect that fails must not keep the rest from being carried out.
void HubLink::run(Membership::Effects effects) {
    for (auto effect = effects.begin(); effect != effects.end() && !has_quit_; ++effect)
        loop_.call([&] { std::visit([this](auto& content) { this->carry_out(content); }, *effect); });
    const std::optional<Time> deadline = has_quit_ ? std::nullopt : membership_->deadline();
    if (deadline == wakes_at_) return;
    wakes_at_ = deadline;
    if (deadline) {
        timer_.start(*deadline - Clock::now());
    } else {
        timer_.stop();
    }
}

void HubLink::close() {
    join_point_.reset();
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

void HubLink::carry_out(const Execute& execute) {
    generation_ = execute.order().generation;
    if (std::holds_alternative<Finish>(execute.order().message)) {
        join_point_.reset();
        if (!leads()) close();
    }
    handlers_.on_order(execute.order());
}

void HubLink::carry_out(const Detached& detached) {
    generation_ = 0;
    was_detached_ = true;
    join_point_.reset();
    behind_report_.reset();
    handlers_.on_detached(detached.kills);
}

void HubLink::carry_out(const Attached& attached) {
    setup_.role.launcher = attached.launcher;
    if (was_detached_) send_offer();
}

void HubLink::carry_out(GaveUp& gave_up) {
    const ContactInfo& hub = setup_.hub.contact_info;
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
    if (!elected.rules.report.path.empty() && !report_.is_open())
        open_report_file(elected.rules.report, elected.job_id, elected.ranks,
                         /*continues=*/true);
    report_.start_notifying({elected.rules.report.notify, setup_.inherited, elected.job_id});
    own_->launcher = elected.launcher;
    if (setup_.hooks.admit_joiners) join_point_ = setup_.hooks.admit_joiners(loop_, *own_);
}

void HubLink::carry_out(const CandidatesChanged& changed) {
    if (join_point_) join_point_->publish(changed.candidates);
}

void HubLink::carry_out(const AllLeft& /*left*/) {
    alone_ = true;
    if (when_alone_) when_alone(std::exchange(when_alone_, {}));
}

void HubLink::when_alone(Callback done) {
    // A job can fail before its report is open. An earlier job's report must not be left to stand for it.
    when_alone_ = std::move(done);
    if (!alone_) return;
    if (report_.opening()) return report_timer_.start(std::chrono::seconds(2));
    end_waiting();
}

void HubLink::end_waiting() {
    if (alone_ && when_alone_) std::exchange(when_alone_, {})();
}

void HubLink::open_report(Record::Values job_details) {
    job_details_ = std::move(job_details);
    report_awaits_layout_ =
        setup_.spec.report.expands && has_placeholder(setup_.spec.report.path, {"nranks"});
    if (!setup_.spec.report.path.empty() && !report_awaits_layout_)
        open_report_file(setup_.spec.report, setup_.id, 0, setup_.role.scheduler.requeues > 0);
}

void HubLink::open_report_file(const ReportOptions& options, const std::string& job_id, int ranks,
                               bool continues) {
    report_.open(report_path(options, job_id, ranks), job_id, continues, [this](bool opened) {
        report_timer_.start({});  // after the loop has seen any error
        if (const auto prepare = std::exchange(behind_report_, {}); prepare && opened) carry_out(*prepare);
    });
}

void HubLink::record_end(int code) {
    report_.write(membership_->hub()->last_record(code));
    report_.finish();
}

void HubLink::carry_out(Record& record) {
    if (record.event == std::string_view("job_started")) {
        record.values.insert(record.values.end(), job_details_.begin(), job_details_.end());
        if (report_awaits_layout_)
            open_report_file(setup_.spec.report, setup_.id, membership_->hub()->ranks(),
                             setup_.role.scheduler.requeues > 0);
    }
    report_.write(record);
}

void HubLink::carry_out(const Hub::Prepare& prepare) {
    if (report_.opening()) {
        behind_report_ = prepare;
        return;
    }
    endpoints_.make(
        prepare.attempt, prepare.several_hosts, accepted_ ? accepted_->reached_address() : "127.0.0.1",
        [this, attempt = prepare.attempt](const Endpoints& made) {
            if (setup_.spec.rendezvous.keep_files && setup_.spec.rendezvous.folder.empty() &&
                !made.rrun_dir.empty())
                send(Notice{"keeping the coordination files in " + setup_.folders.private_folder()});
            tell_hub(Hub::Prepared{attempt, made});
        });
}

}  // namespace rankrun::launcher
