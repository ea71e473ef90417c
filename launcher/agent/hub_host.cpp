#include "agent/hub_host.hpp"

#include <fmt/core.h>

#include "agent/report_file.hpp"
#include "job/placeholders.hpp"
#include "job/trace.hpp"
#include "ranks/variables.hpp"

namespace rankrun::launcher {
namespace {

Hub::Settings hub_settings(const Setup& setup, const std::optional<HubHost::Inheritance>& inheritance) {
    return {.job_id = setup.id,
            .host = host_name(),
            .launchers =
                inheritance ? static_cast<int>(inheritance->legacy.launchers.size()) : setup.role.launchers,
            .arrival_limit = setup.link_timeout * kBeatsToArrive / kBeatsUntilHubGivesUp,
            .under_slurm = setup.inherited.has("SLURM_JOB_ID"),
            .keeps_verdict = setup.role.relayed,
            .own = setup.role.launcher,
            .silence_limit = setup.link_timeout};
}

}  // namespace

HubHost::HubHost(EventLoop& loop, Setup& setup, Forwarder& output, Handlers handlers,
                 std::optional<Inheritance> inheritance)
    : loop_(loop),
      setup_(setup),
      output_(output),
      handlers_(std::move(handlers)),
      inheritance_(std::move(inheritance)),
      hub_(setup.spec, hub_settings(setup, inheritance_), began_),
      timer_(loop, [this] { feed(Tick{}); }),
      report_(loop, output, setup.spec.summary),
      rendezvous_(loop, setup),
      needs_backing_(inheritance_.has_value()),
      backing_timer_(loop, [this] { review_backing(); }),
      doubt_timer_(loop, [this] { resign(); }) {
    if (!setup.role.has_links()) return;
    open_links();
    if (!inheritance_ && setup.hooks.admit_latecomers)
        entrance_ = setup.hooks.admit_latecomers(loop, setup.hub.invitation);
    post(Tick{});
}

void HubHost::open_links() {
    const Role& role = setup_.role;
    const int voters = inheritance_ ? inheritance_->legacy.voters : role.launchers;
    const int known = inheritance_ ? static_cast<int>(inheritance_->legacy.launchers.size()) : voters;
    if (setup_.spec.node_rules.failover)
        majority_.emplace(Clock::duration(setup_.link_timeout) / kBeatsUntilHubGivesUp, voters,
                          role.launcher);
    for (int launcher = 0; inheritance_ && launcher < voters; ++launcher) {
        if (inheritance_->legacy.launchers.at(static_cast<std::size_t>(launcher)).exited)
            majority_->note_exit(launcher);
    }
    const auto on_lost = [this](int launcher, const std::string& why, bool closed) {
        feed(Hub::LinkLost{launcher, why, majority_ && majority_->lose(launcher, closed, Clock::now())});
    };
    const auto on_echo = [this](int launcher, Time heard) {
        if (majority_) majority_->confirm(launcher, heard);
        if (in_doubt_) review_backing();
    };
    links_.emplace(loop_, std::move(setup_.hub.socket), setup_.hub.invitation.key,
                   HubLinks::Members{known, role.launcher, role.open ? std::optional(voters) : std::nullopt},
                   setup_.link_timeout,
                   HubLinks::Handlers{.on_arrival =
                                          [this](const Arrival& arrival, const std::string& address) {
                                              feed(Hub::Arrived{arrival.launcher, arrival.host, address});
                                          },
                                      .on_event =
                                          [this](int launcher, Stamped<Event> event) {
                                              feed(Hub::Received{launcher, std::move(event)});
                                          },
                                      .on_lost = on_lost,
                                      .on_echo = on_echo,
                                      .is_backed = [this] { return is_backed(); }});
}

bool HubHost::is_backed() {
    const Time now = Clock::now();
    return !resigned_ && (!needs_backing_ || now < majority_->backed_until(now));
}

// Also gives the hub its input, for as long as it is backed.
void HubHost::review_backing() {
    if (resigned_) return;
    if (needs_backing_ && !majority_->is_within_reach()) return resign();
    if (const bool doubt = !is_backed(); doubt != std::exchange(in_doubt_, doubt)) {
        doubt ? doubt_timer_.start(setup_.link_timeout * kBeatsOfDoubt / kBeatsUntilHubGivesUp)
              : doubt_timer_.stop();
        handlers_.on_doubt(doubt);
    }
    if (!in_doubt_ && inheritance_) take_office();
    while (!waiting_.empty() && is_backed()) {
        Hub::Input input = std::move(waiting_.front());
        waiting_.pop_front();
        handle(std::move(input));
    }
    if (in_doubt_ || !needs_backing_) return backing_timer_.stop();
    const Time now = Clock::now();
    backing_timer_.start(
        std::min<Clock::duration>(std::max(majority_->backed_until(now), now) - now, setup_.link_timeout));
}

void HubHost::take_office() {
    const auto [legacy, why] = *std::exchange(inheritance_, std::nullopt);
    hub_.succeed(legacy, why, Clock::now());
    setup_.folders.inherit_from(legacy.job_id);
    int ranks = 0;
    for (const Post& post : legacy.posts) ranks += post.ranks;
    if (!setup_.spec.report.empty()) open_report_file(legacy.job_id, ranks, true);
    if (setup_.hooks.admit_latecomers)
        entrance_ = setup_.hooks.admit_latecomers(loop_, setup_.hub.invitation);
}

void HubHost::resign() {
    resigned_ = true;
    timer_.stop();
    backing_timer_.stop();
    doubt_timer_.stop();
    entrance_.reset();
    const Stamped<Order> order{
        0, Resigned{fmt::format(
               "launcher {} on {} is in touch with too few of the job's launchers to go on (--failover)",
               setup_.role.launcher, host_name())}};
    links_->send_to_all(order);
    loop_.post([this, order] { handlers_.to_own_agent(order); });
}

void HubHost::open_report(Record::Values circumstances) {
    circumstances_ = std::move(circumstances);
    report_awaits_layout_ = setup_.spec.expands && has_placeholder(setup_.spec.report, {"nranks"});
    if (!setup_.spec.report.empty() && !report_awaits_layout_)
        open_report_file(setup_.id, 0, requeues_in(setup_.inherited) > 0);
}

void HubHost::record_end(int code) {
    report_.write(hub_.last_record(code));
    report_.show_summary();
}

void HubHost::carry_out(Record& record) {
    if (record.event == std::string_view("job_started")) {
        record.values.insert(record.values.end(), circumstances_.begin(), circumstances_.end());
        if (report_awaits_layout_)
            open_report_file(setup_.id, hub_.ranks(), requeues_in(setup_.inherited) > 0);
    }
    report_.write(record);
}

void HubHost::open_report_file(const std::string& job_id, int ranks, bool continues) {
    report_.open(report_path(setup_.spec, job_id, ranks), continues, [this] {
        if (const auto prepare = std::exchange(behind_report_, {})) carry_out(*prepare);
    });
}

void HubHost::post(Hub::Input input) {
    loop_.post([this, input = std::move(input)]() mutable { feed(std::move(input)); });
}

void HubHost::when_alone(Callback done) {
    links_ ? links_->when_closed(std::move(done)) : done();
}

void HubHost::feed(Hub::Input input) {
    if (!majority_) return handle(std::move(input));
    if (!resigned_) waiting_.push_back(std::move(input));
    review_backing();
}

// One output that fails must not keep the rest from being carried out.
void HubHost::handle(Hub::Input input) {
    if (setup_.spec.trace) trace(input);
    for (Hub::Output& output : hub_.handle(std::move(input), Clock::now()))
        loop_.call([&] { std::visit([this](auto& content) { this->carry_out(content); }, output); });
    const auto deadline = hub_.deadline();
    deadline ? timer_.start(*deadline - Clock::now()) : timer_.stop();
}

void HubHost::carry_out(Hub::Send& send) {
    if (send.launchers.empty()) return;
    if (setup_.spec.trace) {
        placement::IdSet launchers;
        for (const int launcher : send.launchers) launchers.insert(launcher);
        trace_line(fmt::format("to {}: {}", launchers.text(), trace_text(send.order.message)));
    }
    if (std::holds_alternative<Legacy>(send.order.message)) needs_backing_ = true;
    const bool to_own =
        std::binary_search(send.launchers.begin(), send.launchers.end(), setup_.role.launcher);
    if (to_own && std::holds_alternative<Finish>(send.order.message)) needs_backing_ = false;
    ToAgent message = std::move(send.order);
    if (links_ && (send.launchers.size() > 1 || !to_own)) links_->send(send.launchers, message);
    if (!to_own) return;
    loop_.post([this, own = std::get<Stamped<Order>>(std::move(message))] {
        if (majority_) review_backing();  // it may have been frozen meanwhile
        if (!resigned_) handlers_.to_own_agent(own);
    });
}

void HubHost::carry_out(const Hub::Prepare& prepare) {
    if (report_.opening()) {
        behind_report_ = prepare;
        return;
    }
    rendezvous_.make(
        prepare.attempt, prepare.several_hosts, links_ ? links_->reached_address() : "127.0.0.1",
        [this, attempt = prepare.attempt](const Rendezvous& made) {
            if (setup_.spec.keep_files && setup_.spec.coord_dir.empty() && !made.rrun_dir.empty()) {
                const Notice kept{"keeping the coordination files in " + setup_.folders.private_folder()};
                post(Hub::Received{setup_.role.launcher, {0, kept}});
            }
            post(Hub::Prepared{attempt, made});
        });
}

void HubHost::trace(const Hub::Input& input) {
    if (const auto* const received = std::get_if<Hub::Received>(&input)) {
        trace_line(fmt::format("from {}: {}", received->launcher, trace_text(received->event.message)));
    } else if (const auto* const arrived = std::get_if<Hub::Arrived>(&input)) {
        trace_line(fmt::format("from {}: Arrival host={}", arrived->launcher, arrived->host));
    } else if (const auto* const lost = std::get_if<Hub::LinkLost>(&input)) {
        trace_line(fmt::format("lost {}: {}", lost->launcher, lost->why));
    }
}

void HubHost::trace_line(const std::string& text) {
    output_.say(fmt::format("{:.3f} {}", std::chrono::duration<double>(Clock::now() - began_).count(), text));
}

}  // namespace rankrun::launcher
