#include "link/dispatch.hpp"

#include <algorithm>

#include "os/sockets.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kBranches = 2;

// Below these, a new connection for each launcher costs more than it saves.
bool is_worth_a_tree(std::size_t bytes, std::size_t launchers) {
    return launchers >= Dispatch::kFewLaunchers && bytes >= 1024 && bytes * launchers > std::size_t{1} << 20;
}

}  // namespace

void Dispatch::send(std::vector<Recipient> recipients, const SharedBytes& order) {
    const std::size_t count = recipients.size();
    if (!is_worth_a_tree(order->size(), count)) {
        for (const Recipient& each : recipients) each.link->send_message(order);
        return;
    }
    // A source comes before its takers, so no other host is sent to an address on loopback.
    std::stable_partition(recipients.begin(), recipients.end(), [](const Recipient& each) {
        return each.depot->port != 0 && !os::is_loopback(each.depot->host);
    });
    Kept& kept = kept_[++last_id_] = {order};
    for (std::size_t i = 0; i < count; ++i) {
        const std::size_t first_taker = std::min((i + 1) * kBranches, count);
        const Parcel parcel{last_id_, i < kBranches ? DepotAddress() : *recipients[i / kBranches - 1].depot,
                            static_cast<int>(std::min(kBranches, count - first_taker))};
        recipients[i].link->send_message(wire::encode(Downward(parcel)));
        if (parcel.follows()) recipients[i].link->send_message(order);
        kept.owed.insert(recipients[i].connection);
    }
}

void Dispatch::answer(const Claim& claim, KeyedChannel& link) const {
    const auto kept = kept_.find(claim.id);
    if (kept == kept_.end()) throw ProtocolError("no such parcel is kept");
    link.send_message(wire::encode(Downward(Parcel{claim.id})));
    link.send_message(kept->second.order);
}

void Dispatch::note_receipt(std::int64_t connection, std::uint64_t id) {
    const auto kept = kept_.find(id);
    if (kept == kept_.end()) return;
    kept->second.owed.erase(connection);
    if (kept->second.owed.empty()) kept_.erase(kept);
}

void Dispatch::note_loss(std::int64_t connection) {
    for (auto next = kept_.begin(); next != kept_.end();) note_receipt(connection, next++->first);
}

}  // namespace rankrun::launcher
