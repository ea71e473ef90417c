#include "serve/control_server.hpp"

#include <fmt/core.h>
#include <sys/stat.h>

#include "job/exit_codes.hpp"
#include "job/wording.hpp"
#include "os/sockets.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {

ControlServer::ControlServer(EventLoop& loop, std::string path, const Launch& launch,
                             const NodeAssignment& node, ServerHooks hooks)
    : loop_(loop),
      path_(std::move(path)),
      job_(launch.job),
      node_(node),

      hooks_(std::move(hooks)),
      welcome_{.recovers = launch.recovers,
               .heartbeat_ms = static_cast<std::uint64_t>(hooks_.heartbeat.count()),
               .recovery_ms = static_cast<std::uint64_t>(launch.recovery_limit.count())},
      listener_(loop, os::listen_unix(path_), [this](os::UniqueFd socket) { accept(std::move(socket)); }) {
    ::chmod(path_.c_str(), 0600);  // regardless of the umask
    for (int index = 0; launch.replaces && index < node.ranks; ++index) replaced_.insert(node.rank_at(index));
}

void ControlServer::tell(const control::ToRank& message) {
    if (const auto* const revoke = std::get_if<control::Revoke>(&message)) {
        revoke_ = *revoke;
        welcome_.epoch = revoke->epoch;  // a spare has not been told the current epoch
    } else if (const auto* const epoch = std::get_if<control::Epoch>(&message)) {
        revoke_.reset();
        welcome_.epoch = epoch->epoch;
    } else if (const auto* const finished = std::get_if<control::Finished>(&message)) {
        finished_.ranks.insert(finished_.ranks.end(), finished->ranks.begin(), finished->ranks.end());
    }
    const std::string frame = wire::frame(wire::encode(message));
    for (const auto& [rank, client] : by_rank_) client->channel->send(frame);
}

void ControlServer::retire(int rank) {
    // Read any pending Hello from the dead process first, so that it is not mistaken for the replacement's.
    if (welcome_.recovers) {
        listener_.accept_waiting();
        for (Client& client : clients_) {
            if (client.rank < 0) client.channel->catch_up();
        }
    }
    for (auto entry = by_rank_.find(rank); entry != by_rank_.end(); entry = by_rank_.find(rank)) {
        Client& client = *entry->second;
        client.channel->catch_up();
        client.channel->close();
        dismiss(client);
    }
    replaced_.insert(rank);
}

void ControlServer::accept(os::UniqueFd socket) {
    clients_.remove_if([](const Client& old) { return !old.channel->open(); });
    Client& client = clients_.emplace_back();
    client.channel.emplace(
        loop_, std::move(socket), control::kToLauncherLimit,
        [this, &client](std::string_view frame) { receive(client, frame); },
        [this, &client](const std::string&) { dismiss(client); });
}

void ControlServer::receive(Client& client, std::string_view frame) {
    auto message = wire::decode<control::ToLauncher>(frame);
    if (const auto* const hello = std::get_if<control::Hello>(&message)) welcome(client, *hello);
    const int rank = client.rank;
    if (rank < 0) throw ProtocolError("a rank must say Hello first");
    hooks_.on_sign({job_, rank}, RankSign::heard);
    if (const auto* const stalled = std::get_if<control::Stalled>(&message)) {
        const auto limit = Duration(static_cast<Duration::rep>(stalled->milliseconds));
        hooks_.fail_rank(
            {job_, rank}, Reason::hang, kExitTimeout,
            fmt::format("missed its own progress deadline of {}, and was killed", duration_text(limit)));
        return;
    }
    if (std::holds_alternative<control::Heartbeat>(message)) return;
    if (std::holds_alternative<control::Leave>(message) && !dismiss(client)) return;
    hooks_.hub.send(FromRank{rank, std::move(message)});
}

void ControlServer::welcome(Client& client, const control::Hello& hello) {
    if (client.rank >= 0 || !node_.holds(hello.rank)) throw ProtocolError("not a rank of this launcher");
    client.rank = hello.rank;
    by_rank_.emplace(hello.rank, &client);
    hooks_.on_sign({job_, hello.rank}, RankSign::connected);

    const auto send = [&client](const control::ToRank& message) {
        client.channel->send_frame(wire::encode(message));
    };
    welcome_.replacement = replaced_.contains(hello.rank);
    send(welcome_);
    if (revoke_) send(*revoke_);
    if (!finished_.ranks.empty()) send(finished_);
}

bool ControlServer::dismiss(Client& client) {
    const int rank = std::exchange(client.rank, -1);
    auto [entry, last] = by_rank_.equal_range(rank);
    while (entry != last && entry->second != &client) ++entry;
    if (entry == last) return false;
    by_rank_.erase(entry);
    if (by_rank_.contains(rank)) return false;
    hooks_.on_sign({job_, rank}, RankSign::disconnected);
    return true;
}

}  // namespace rankrun::launcher
