#include "backends/store.hpp"

#include <fmt/core.h>

#include "os/random.hpp"
#include "transport.hpp"
#include "wait.hpp"
#include "wire/codec.hpp"

namespace rankrun::bootstrap::store {
namespace {

std::shared_ptr<const std::string> framed(std::string_view payload) {
    return std::make_shared<const std::string>(wire::frame(payload));
}

}  // namespace

Store::Store(Settings settings) : settings_(std::move(settings)) {}

// A peer that is going to be refused still gets the greeting, so that it can find out which user owns this
// store and report that. Its handshake then fails, because the store expects a random token.
Store::Peer& Store::open(int id, std::string objection) {
    std::string token = objection.empty() ? settings_.token : os::random_hex(64);
    Peer peer{wire::Handshake(wire::Handshake::Role::server, kService, kVersion, std::move(token)),
              std::move(objection)};
    return peers_.insert_or_assign(id, std::move(peer)).first->second;
}

void Store::receive(int id, std::string_view bytes) {
    Peer& from = peer(id);
    if (from.dismissed) return;
    from.frames.feed(bytes);
    try {
        while (!from.dismissed) {
            const auto frame = from.frames.next();
            if (!frame) break;
            receive_frame(from, *frame);
        }
    } catch (const ProtocolError& error) {
        if (from.rank < 0) {
            from.dismissed = true;
        } else {
            fail(Outcome::Kind::failure, fmt::format("{} {} broke the store's protocol: {}", settings_.member,
                                                     from.rank, error.what()));
        }
    }
}

void Store::receive_frame(Peer& peer, const std::string& frame) {
    if (peer.handshake.accepted()) {
        std::visit([&](auto&& request) { handle(peer, std::forward<decltype(request)>(request)); },
                   wire::decode<Request>(frame));
        return;
    }
    if (const auto answer = peer.handshake.receive(frame)) peer.outbox.push_back(framed(*answer));
    if (peer.handshake.accepted()) peer.frames.set_limit(2 * kShareLimit);
    if (peer.handshake.refused()) {
        peer.dismissed = true;
        const auto& version = peer.handshake.other_version();
        last_refusal_ = version ? fmt::format("it speaks version {}, not {}", *version, kVersion)
                                : "it holds another RANKRUN_TOKEN";
    }
    if (!peer.objection.empty()) last_refusal_ = peer.objection;
}

void Store::handle(Peer& peer, const Enter& enter) {
    if (peer.rank >= 0) throw ProtocolError("it entered twice");
    if (enter.job != settings_.job || round_ > 0) {
        refuse(peer, "it belongs to another job; give each job a port of its own");
    } else if (enter.size != settings_.size || enter.rank < 0 || enter.rank >= enter.size) {
        refuse(peer, fmt::format("it is {0} {1} of {2}, and {0} 0 expects {3}", settings_.member, enter.rank,
                                 enter.size, settings_.size));
    } else if (enter.rank == 0 || !shares_.try_emplace(enter.rank).second) {
        // There is no telling which of the two processes is the wrong one, so both jobs fail.
        const auto clash = fmt::format(
            "two processes are {} {} at {}: two jobs share that port, or one was "
            "started wrongly; give each job its own port or RANKRUN_TOKEN",
            settings_.member, enter.rank, settings_.address);
        refuse(peer, clash);
        fail(Outcome::Kind::failure, clash);
    } else {
        peer.rank = enter.rank;
    }
}

void Store::handle(Peer& peer, Contribute contribution) {
    if (peer.rank < 0 || !shares_.try_emplace(peer.rank, std::move(contribution.share)).second) {
        throw ProtocolError("it sent a value out of turn");
    }
}

void Store::handle(Peer& peer, const GiveUp& give_up) {
    if (peer.rank < 0) throw ProtocolError("it gave up before it entered");
    if (give_up.round == round_) time_out(give_up.limit);
}

void Store::refuse(Peer& peer, const std::string& why) {
    const Outcome refusal{Outcome::Kind::failure,
                          fmt::format("the store at {} refused this process: {}", settings_.address, why)};
    peer.outbox.push_back(framed(wire::encode(refusal)));
    peer.dismissed = true;
    last_refusal_ = why;
}

void Store::close(int id) {
    const int rank = peer(id).rank;
    peers_.erase(id);
    if (rank < 0) return;
    if (round_ == 0) {
        shares_.erase(rank);  // the rank may be restarted and enter again
    } else {
        departed_.push_back(rank);
    }
}

void Store::contribute(std::string share) {
    shares_[0] = std::move(share);
}

void Store::time_out(std::string_view limit) {
    std::vector<int> missing;
    for (int rank = 0; rank < settings_.size; ++rank) {
        if (!shares_.contains(rank)) missing.push_back(rank);
    }
    if (missing.empty()) return;
    std::string message =
        fmt::format("{} at {}", never_arrived(settings_.member, missing, limit), settings_.address);
    if (round_ == 0) {
        message +=
            last_refusal_.empty()
                ? fmt::format("; check that every {} is running and can reach that address", settings_.member)
                : "; a process was refused because " + last_refusal_;
    }
    fail(Outcome::Kind::timeout, std::move(message));
}

void Store::fail(Outcome::Kind kind, std::string message) {
    if (!failure_) failure_ = Outcome{kind, std::move(message), {}};
}

std::optional<Outcome> Store::conclude() {
    for (const int rank : departed_) {
        if (shares_.contains(rank)) continue;
        fail(Outcome::Kind::failure,
             fmt::format("{} {} left while others waited for it", settings_.member, rank));
    }
    if (!failure_ && std::ssize(shares_) < settings_.size) return std::nullopt;

    Outcome outcome = failure_.value_or(Outcome{});
    if (!failure_) {
        for (auto& [rank, share] : shares_) outcome.shares.push_back(std::move(share));
    }
    shares_.clear();
    ++round_;
    const auto message = framed(wire::encode(outcome));
    for (auto& [id, member] : peers_) {
        if (member.rank >= 0) member.outbox.push_back(message);
    }
    return outcome;
}

}  // namespace rankrun::bootstrap::store
