#include "link/uplink.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "job/wording.hpp"
#include "link/addresses.hpp"
#include "link/dispatch.hpp"
#include "link/succession.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {

Uplink::Uplink(EventLoop& loop, Invitation invitation, const Role& role, Clock::duration timeout,
               PortRange port_range, Handlers handlers)
    : loop_(loop),
      invitation_(std::move(invitation)),
      launcher_(role.launcher),
      passes_parcels_on_(role.launchers > Dispatch::kFewLaunchers),
      port_range_(std::move(port_range)),
      beat_(timeout / kBeatsUntilHubGivesUp),
      handlers_(std::move(handlers)),
      link_(loop, invitation_.ways(), invitation_.key,
            {.on_open = [this](KeyedChannel&) { begin(); },
             .on_message = [this](std::string_view frame) { receive(frame, true); },
             .on_close =
                 [this](const std::string& why) { lose(loss_of_hub(why, !lease_->valid(Clock::now()))); },
             .on_no_way = [this] { give_up_dialing(); }}),
      depot_(loop, invitation_.key,
             {.on_fetched = [this](std::uint64_t parcel, std::string_view bytes) { unpack(parcel, bytes); },
              .to_hub = [this](const Claim& claim) { send(claim); }}),
      timer_(loop, [this] { tick(); }) {
    timer_.start(beat_ / Lease::kTicksPerBeat);
}

void Uplink::send(const ToHub& message) {
    lease_ ? link_.channel().send_message(wire::encode(message)) : unsent_.push_back(wire::encode(message));
}

void Uplink::close() {
    closed_ = true;
    timer_.stop();
    link_.close();
    depot_.close();
    for (Dialer& probe : probes_) probe.close();
}

void Uplink::begin() {
    lease_.emplace(beat_, Clock::now());
    send(Arrival{launcher_, host_name(),
                 passes_parcels_on_ ? depot_.open(os::local_endpoint(link_.channel().fd()).host, port_range_)
                                    : DepotAddress()});
    for (std::string& message : std::exchange(unsent_, {})) link_.channel().send_message(std::move(message));
}

void Uplink::receive(std::string_view frame, bool on_link) {
    if (on_link && following_) return unpack(*std::exchange(following_, std::nullopt), frame);
    auto message = wire::decode<ToAgent>(frame);
    if (const auto* const ping = std::get_if<Ping>(&message)) {
        lease_->confirm(Time(Clock::duration(ping->asked)), on_link);
        told_ = std::max(told_, ping->told);
    } else if (const auto* const numbered = std::get_if<Numbered>(&message)) {
        handlers_.on_number(launcher_ = numbered->launcher);
    } else if (const auto* const parcel = std::get_if<Parcel>(&message)) {
        if (depot_.expect(*parcel)) orders_.push_back({.parcel = parcel->id});
        if (parcel->follows()) following_ = parcel->id;
    } else {
        orders_.push_back({std::get<Stamped<Order>>(std::move(message))});
    }
    review();
}

void Uplink::unpack(std::uint64_t parcel, std::string_view bytes) {
    auto message = wire::decode<ToAgent>(bytes);
    const auto place = std::find_if(orders_.begin(), orders_.end(), [parcel](const Place& each) {
        return each.parcel == parcel && !each.order;
    });
    if (place == orders_.end() || !std::holds_alternative<Stamped<Order>>(message))
        throw ProtocolError("a parcel came out of turn");
    place->order = std::get<Stamped<Order>>(std::move(message));
    depot_.stock(parcel, bytes);
    send(Receipt{parcel});
    review();
}

void Uplink::review() {
    if (const bool doubt = !lease_->valid(Clock::now()); doubt != std::exchange(in_doubt_, doubt))
        handlers_.on_doubt(doubt);
    // The job's end cannot be out of date.
    const auto is_end = [](const std::optional<Stamped<Order>>& last) {
        return last && (std::holds_alternative<Finish>(last->message) ||
                        std::holds_alternative<Resigned>(last->message));
    };
    while (!closed_ && !orders_.empty() && orders_.front().order &&
           (!in_doubt_ || is_end(orders_.back().order))) {
        const Stamped<Order> order = std::move(*orders_.front().order);
        orders_.pop_front();
        handlers_.on_order(order);
    }
}

void Uplink::tick() {
    timer_.start(beat_ / Lease::kTicksPerBeat);
    if (!lease_) {
        const int beats = invitation_.launcher > 0 && launcher_ != kNoLauncher ? kBeatsForHeir
                          : invitation_.is_prompt && !link_.has_answer()       ? kBeatsUntilAgentGivesUp
                                                                               : kBeatsToArrive;
        if (++ticks_dialing_ >= beats * Lease::kTicksPerBeat) give_up_dialing();
        return;
    }
    if (link_.channel().take_heard()) lease_->heard();
    const Lease::Duties duties = lease_->tick(Clock::now());
    if (duties.give_up) {
        const auto silence = std::chrono::round<Duration>(beat_ * kBeatsUntilAgentGivesUp);
        return lose(loss_of_hub("silent for " + duration_text(silence), true));
    }
    if (duties.ping) send(ping_now());
    depot_.tick();
    duties.probe ? probe() : probes_.clear();
    review();
}

// Each has a beat to be answered in.
void Uplink::probe() {
    if (probes_.size() == Lease::kTicksPerBeat) probes_.pop_front();
    probes_.emplace_back(
        loop_, std::vector{link_.address()}, invitation_.key,
        Dialer::Handlers{.on_open =
                             [this](KeyedChannel& channel) {
                                 channel.send_message(wire::encode(ToHub(Probe{launcher_, ping_now()})));
                             },
                         .on_message = [this](std::string_view frame) { receive(frame, false); },
                         .on_close = [](const std::string&) {},
                         .on_no_way = [] {}});
}

void Uplink::give_up_dialing() {
    lose({.text = fmt::format("cannot reach launcher {} on {} at port {}{}; name a network that the nodes "
                              "share with --interface",
                              invitation_.launcher, invitation_.host, invitation_.port, link_.failures())});
}

Uplink::Loss Uplink::loss_of_hub(const std::string& why, bool cut_off) const {
    return {why, fmt::format("lost launcher {} on {} ({})", invitation_.launcher, invitation_.host, why),
            cut_off};
}

void Uplink::lose(const Loss& loss) {
    if (closed_) return;
    close();
    handlers_.on_lost(loss);
}

}  // namespace rankrun::launcher
