// link-crowd LAUNCHERS RANKS BYTES: a job that is too large to run, from its start through one fence to its
// end.
//
// This process has the real membership, with the hub, and its end of the links. A child plays all other
// launchers, each on a real link, and makes up what their RANKS ranks do: each brings BYTES to the fence. It
// fetches no parcel, but answers for all launchers from the copy that the hub sends to the first. The result
// is a line of JSON.

#include <fmt/core.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>
#include <csignal>
#include <fstream>

#include "io/limits.hpp"
#include "link/accepted_links.hpp"
#include "link/dialer.hpp"
#include "membership/membership.hpp"
#include "wire/codec.hpp"

namespace {

using namespace rankrun;
using namespace rankrun::launcher;

constexpr const char* kKey = "crowd";
constexpr auto kLimit = std::chrono::minutes(5);

struct Size {
    int launchers, ranks, bytes;
};

// What a launcher answers to an order.
std::vector<Event> answers(const Size& size, int launcher, const Order& order) {
    std::vector<Event> events;
    const auto of_each_rank = [&](auto event) {
        for (int index = 0; index < size.ranks; ++index) {
            event.rank = launcher * size.ranks + index;
            events.emplace_back(event);
        }
    };
    const auto share = static_cast<std::size_t>(size.ranks) * size.bytes;
    if (const auto* const launch = std::get_if<Launch>(&order)) {
        if (launch->layout.nodes.at(launcher).first_rank != launcher * size.ranks)
            throw Error("a wrong seat");
        of_each_rank(RankStarted{});
        events.emplace_back(FenceReached{Protocol::pmix, 1});
        events.emplace_back(
            Fence{.members = {{0, kEveryRank}}, .data = {std::string(share, char(launcher))}});
    } else if (const auto* const fence = std::get_if<Fence>(&order)) {
        if (fence->data.at(launcher) != std::string(share, char(launcher))) throw Error("a wrong share");
        of_each_rank(RankEnded{.pmix_fences = 1});
    } else if (std::holds_alternative<StopRanks>(order)) {
        events.emplace_back(Idle{});
    }
    return events;
}

Offer offer_of(const Size& size, int launcher) {
    const std::string host = fmt::format("node{:05}", launcher);
    return {.launcher = launcher, .host = host, .host_id = host, .wanted = size.ranks, .slurm_node = host};
}

void run(EventLoop& loop) {
    Timer limit(loop, [] { throw Error("the job did not end"); });
    limit.start(kLimit);
    loop.run([](const std::exception& error) {
        fmt::print(stderr, "link-crowd: {}\n", error.what());
        ::_exit(1);
    });
}

class Crowd {
public:
    Crowd(Size size, os::Endpoint hub) : size_(size), hub_(std::move(hub)), members_(size.launchers) {
        for (int i = 0; i < 128; ++i) dial_next();  // no more at once than a listener's queue holds
        run(loop_);
    }

private:
    struct Member {
        std::optional<Dialer> link;
        std::uint64_t following = 0;
    };

    void dial_next() {
        if (dialed_ + 1 == size_.launchers) return;
        const int launcher = ++dialed_;
        const auto on_open = [this, launcher](KeyedChannel&) {
            Offer offer = offer_of(size_, launcher);
            send(launcher, CacheAddress{"127.0.0.1", 1});
            send(
                launcher,
                Hello{.id = static_cast<LauncherId>(launcher + 1), .launcher = launcher, .host = offer.host});
            send(launcher, Stamped<Event>{0, std::move(offer)});
            dial_next();
        };
        members_[launcher].link.emplace(
            loop_, std::vector{hub_}, kKey,
            Dialer::Handlers{on_open, [this, launcher](std::string_view bytes) { receive(launcher, bytes); },
                             [](const std::string& why) { throw Error(why); },
                             [] { throw Error("cannot reach the hub"); }});
    }

    void send(int launcher, const Upward& message) {
        members_[launcher].link->channel().send_message(wire::encode(message));
    }

    void receive(int launcher, std::string_view bytes) {
        auto message = wire::decode<Downward>(bytes);
        if (const auto* const broadcast = std::get_if<Broadcast>(&message)) {
            if (broadcast->follows()) members_[launcher].following = broadcast->id;
            waiting_[broadcast->id].push_back(launcher);
            hand_out(broadcast->id);
        } else if (std::holds_alternative<ReplicatedState>(std::get<Message>(message))) {
            send(launcher, Ping{.received = std::numeric_limits<std::int64_t>::max()});
        } else if (auto* const order = std::get_if<Stamped<Order>>(&std::get<Message>(message))) {
            const std::uint64_t id = std::exchange(members_[launcher].following, 0);
            if (id == 0) return execute(launcher, *order);
            parcels_.try_emplace(id, std::move(*order));
            hand_out(id);
        }
    }

    void hand_out(std::uint64_t id) {
        if (!parcels_.contains(id)) return;
        for (const int launcher : std::exchange(waiting_[id], {})) {
            send(launcher, Ack{id});
            execute(launcher, parcels_[id]);
        }
    }

    void execute(int launcher, const Stamped<Order>& order) {
        for (Event& event : answers(size_, launcher, order.message))
            send(launcher, Stamped<Event>{order.generation, std::move(event)});
        if (!std::holds_alternative<Finish>(order.message)) return;
        members_[launcher].link->close();
        if (++finished_ + 1 == size_.launchers) ::_exit(0);
    }

    Size size_;
    os::Endpoint hub_;
    EventLoop loop_;
    std::vector<Member> members_;
    std::map<std::uint64_t, Stamped<Order>> parcels_;
    std::map<std::uint64_t, std::vector<int>> waiting_;
    int dialed_ = 0, finished_ = 0;
};

class NodeZero {
public:
    NodeZero(Size size, os::UniqueFd listener)
        : size_(size),
          membership_(spec_,
                      {.self = {.id = 1, .rules = {10 * kLimit}},
                       .hub = {.job_id = "crowd", .launchers = size.launchers, .arrival_limit = kLimit}},
                      Clock::now()),
          links_(loop_, std::move(listener), {kKey, size.launchers, kLimit},
                 [this](const net::Input& input) { carry_out(membership_.handle(input, Clock::now())); }) {
        send({0, offer_of(size, 0)});
        run(loop_);
    }

    int code = -1, started = 0, exited = 0;

private:
    void send(Stamped<Event> event) {
        loop_.post([this, event = std::move(event)] { carry_out(membership_.send(event, Clock::now())); });
    }

    void carry_out(const Membership::Effects& effects) {
        for (const Effect& effect : effects) {
            if (const auto* const prepare = std::get_if<Hub::Prepare>(&effect)) {
                loop_.post([this, attempt = prepare->attempt] {
                    carry_out(membership_.tell_hub(Hub::Prepared{attempt}, Clock::now()));
                });
            } else if (const auto* const record = std::get_if<Record>(&effect)) {
                started += record->event == std::string_view("rank_started");
                exited += record->event == std::string_view("rank_exited");
            } else if (const auto* const message = std::get_if<net::Send>(&effect)) {
                links_.send(*message);
            } else if (const auto* const execute = std::get_if<Execute>(&effect)) {
                const Stamped<Order>& order = execute->order();
                for (Event& event : answers(size_, 0, order.message))
                    send({order.generation, std::move(event)});
                if (const auto* const finish = std::get_if<Finish>(&order.message)) code = finish->code;
            } else if (std::holds_alternative<AllLeft>(effect)) {
                loop_.stop();
            }
        }
    }

    Size size_;
    HubOptions spec_{.apps = {{.command = {"program"}}}};
    EventLoop loop_;
    Membership membership_;
    AcceptedLinks links_;
};

long long bytes_written() {
    std::ifstream io("/proc/self/io");
    std::string name;
    long long count = 0;
    while (io >> name >> count && name != "wchar:") {
    }
    return count;
}

}  // namespace

int main(int argc, char** argv) try {
    if (argc != 4) throw Error("usage: link-crowd LAUNCHERS RANKS BYTES");
    const Size size{std::stoi(argv[1]), std::stoi(argv[2]), std::stoi(argv[3])};
    std::signal(SIGPIPE, SIG_IGN);
    raise_open_file_limit();
    require_open_files(size.launchers + 32, size.ranks);
    os::UniqueFd listener = os::listen_tcp({"127.0.0.1", 0});
    const os::Endpoint address = os::local_endpoint(listener.get());
    if (::fork() == 0) {
        listener.reset();
        const Crowd crowd(size, address);
    }
    const NodeZero node(size, std::move(listener));
    rusage usage{};
    ::getrusage(RUSAGE_SELF, &usage);
    const auto micros = [](timeval time) { return time.tv_sec * 1000000 + time.tv_usec; };
    fmt::print(R"({{"code":{},"started":{},"exited":{},"cpu_ms":{},"peak_kib":{},"sent_bytes":{}}})"
               "\n",
               node.code, node.started, node.exited, (micros(usage.ru_utime) + micros(usage.ru_stime)) / 1000,
               usage.ru_maxrss, bytes_written());
    int status = 0;
    return ::wait(&status) > 0 && status == 0 ? 0 : 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "link-crowd: %s\n", error.what());
    return 1;
}
