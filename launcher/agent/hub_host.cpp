#include "agent/hub_host.hpp"

#include <fmt/core.h>

#include "agent/report_file.hpp"
#include "job/placeholders.hpp"
#include "job/trace.hpp"

namespace rankrun::launcher {
namespace {

Hub::Settings hub_settings(const Setup& setup) {
    return {.job_id = setup.id,
            .host = host_name(),
            .launchers = setup.role.launchers,
            .arrival_limit = setup.link_timeout * kBeatsToArrive / kBeatsUntilHubGivesUp,
            .under_slurm = setup.inherited.has("SLURM_JOB_ID"),
            .keeps_verdict = setup.role.relayed};
}

}  // namespace

HubHost::HubHost(EventLoop& loop, Setup& setup, Forwarder& output,
                 std::function<void(const Stamped<Order>&)> to_own_agent)
    : loop_(loop),
      setup_(setup),
      output_(output),
      to_own_agent_(std::move(to_own_agent)),
      hub_(setup.spec, hub_settings(setup), began_),
      timer_(loop, [this] { feed(Tick{}); }),
      report_(loop, output, setup.spec.summary),
      rendezvous_(loop, setup) {
    if (setup.role.launchers == 1) return;
    links_.emplace(loop, std::move(setup.hub.socket), setup.hub.invitation.key, setup.role.launchers,
                   setup.link_timeout,
                   HubLinks::Handlers{.on_arrival =
                                          [this](const Arrival& arrival) {
                                              feed(Hub::Arrived{arrival.launcher, arrival.host});
                                          },
                                      .on_event =
                                          [this](int launcher, Stamped<Event> event) {
                                              feed(Hub::Received{launcher, std::move(event)});
                                          },
                                      .on_lost =
                                          [this](int launcher, const std::string& why) {
                                              feed(Hub::LinkLost{launcher, why});
                                          }});
    post(Tick{});
}

void HubHost::open_report(Record::Values circumstances) {
    circumstances_ = std::move(circumstances);
    report_awaits_layout_ = setup_.spec.expands && has_placeholder(setup_.spec.report, {"nranks"});
    if (!setup_.spec.report.empty() && !report_awaits_layout_) open_report_file();
}

void HubHost::record_end(int code) {
    report_.write(hub_.last_record(code));
    report_.show_summary();
}

void HubHost::carry_out(Record& record) {
    if (record.event == std::string_view("job_started")) {
        record.values.insert(record.values.end(), circumstances_.begin(), circumstances_.end());
        if (report_awaits_layout_) open_report_file();
    }
    report_.write(record);
}

void HubHost::open_report_file() {
    report_.open(report_path(setup_.spec, setup_.id, hub_.ranks()), [this] {
        if (const auto prepare = std::exchange(behind_report_, {})) carry_out(*prepare);
    });
}

void HubHost::post(Hub::Input input) {
    loop_.post([this, input = std::move(input)]() mutable { feed(std::move(input)); });
}

void HubHost::when_alone(Callback done) {
    links_ ? links_->when_closed(std::move(done)) : done();
}

// One output that fails must not keep the rest from being carried out.
void HubHost::feed(Hub::Input input) {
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
    ToAgent message = std::move(send.order);
    if (links_ && send.launchers.back() > 0) links_->send(send.launchers, message);
    if (send.launchers.front() == 0)
        loop_.post([this, own = std::get<Stamped<Order>>(std::move(message))] { to_own_agent_(own); });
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
                post(Hub::Received{0, {0, kept}});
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
