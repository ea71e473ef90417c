#include "hub/hub.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <csignal>

#include "exit_codes.hpp"
#include "hub/layout.hpp"
#include "link/networks.hpp"
#include "os/random.hpp"
#include "output/messages.hpp"
#include "supervision/signals.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {

Hub::Hub(EventLoop& loop, Setup& setup, Handlers handlers)
    : loop_(loop),
      setup_(setup),
      handlers_(std::move(handlers)),
      policy_(setup.options.failure, setup.options.timeout, setup.options.startup_timeout),
      nodes_(static_cast<std::size_t>(setup.context.launchers)),
      policy_timer_(loop, [this] { decide(Tick{}); }),
      arrival_timer_(loop, [this] { give_up_on_awaited(); }),
      finished_timer_(loop, [this] { broadcast(TellRanks{std::exchange(finished_, {})}); }),
      hold_timer_(loop, [this] { release_held(); }) {
    node(0) = {Node::State::present, host_name()};
    if (nodes_.size() > 1) {
        links_.emplace(
            loop, std::move(setup.door.listener), setup.door.invitation.key, setup.context.launchers,
            setup.link_timeout,
            HubLinks::Handlers{[this](int launcher, ToHub message) { receive(launcher, std::move(message)); },
                               [this](int launcher, const std::string& why) { lose(launcher, why); }});
        const Duration to_arrive = setup.link_timeout * kBeatsToArrive / kBeatsUntilHubGivesUp;
        arrival_timer_.start(std::min(to_arrive, setup.options.startup_timeout));
    }
}

void Hub::open_report() {
    // On the loop, where an error ends the job on every node.
    if (!setup_.options.report.empty()) loop_.post([this] { report_.open(setup_.options.report); });
}

void Hub::suspend(bool suspended) {
    if (suspended == suspended_at_.has_value()) return;
    if (!suspended) time_suspended_ += Clock::now() - *suspended_at_;
    suspended_at_ = suspended ? std::optional(Clock::now()) : std::nullopt;
    decide(Tick{});
}

Clock::time_point Hub::job_time() const {
    return suspended_at_.value_or(Clock::now()) - time_suspended_;
}

void Hub::receive(int launcher, ToHub message) {
    std::visit([this, launcher](const auto& content) { this->on(launcher, content); }, message);
}

void Hub::when_alone(Callback done) {
    links_ ? links_->when_closed(std::move(done)) : done();
}

JobStatus Hub::record_end(int code) {
    report_.write("job_ended", {{"code", code}, {"detail", summary_}});
    const std::string error = report_.take_error();
    say(error);  // directly, as the process is about to exit
    status_.code = code == 0 && !error.empty() ? kExitError : code;
    status_.lost_a_launcher = std::any_of(nodes_.begin(), nodes_.end(),
                                          [](const Node& each) { return each.state == Node::State::lost; });
    return status_;
}

void Hub::on(int launcher, const Arrival& arrival) {
    node(launcher) = {Node::State::present, arrival.host};
    if (stopping_) send(launcher, *stopping_);
}

void Hub::on(int launcher, const Offer& offer) {
    node(launcher).offer = offer;
    const auto offered = [](const Node& other) { return other.offer.has_value(); };
    if (!policy_.running() || !std::all_of(nodes_.begin(), nodes_.end(), offered)) return;
    arrival_timer_.stop();
    std::vector<Offer> offers;
    for (const Node& each : nodes_) offers.push_back(*each.offer);
    launch(offers, setup_.options.total);
}

void Hub::on(int launcher, const RankStarted& started) {
    record("rank_started", {{"rank", started.rank},
                            {"pid", started.pid},
                            {"host", node(launcher).host},
                            {"gpus", started.gpus},
                            {"attempt", launch_.attempt}});
}

void Hub::on(int /*launcher*/, const RankEnded& ended) {
    record("rank_exited", {{"rank", ended.rank}, {"code", ended.exit_code}});
    status_.out_of_memory |= ended.out_of_memory;
    // Slurm signals children first, so their launcher's copy of the signal may be on its way. All input
    // waits, or a failure that this one causes could come first.
    const bool by_stop_signal = is_stop_signal(ended.exit_code - exit_code_for_signal(0));
    if (by_stop_signal && policy_.running() && setup_.inherited.has("SLURM_JOB_ID") && !hold_timer_.active())
        hold_timer_.start(std::chrono::milliseconds(500));
    decide(ended);
}

// A launcher's signal goes ahead of what is held, so that the ranks which it ended are not blamed.
void Hub::on(int /*launcher*/, const StopRequest& request) {
    if (!request.by_signal()) return decide(request);
    held_.insert(held_.begin(), request);
    release_held();
}

void Hub::on(int launcher, const Fence& share) {
    if (auto complete = fences_.add(launch_.layout, launcher, share)) {
        const ToAgent message = std::move(complete->fence);
        for (const int member : complete->launchers) send(member, message);
    }
}

void Hub::on(int /*launcher*/, const ModexRequest& request) {
    send_to_owner(request.rank, request);
}

void Hub::on(int /*launcher*/, const ModexReply& reply) {
    send(reply.asker, reply);
}

void Hub::on(int /*launcher*/, const Notice& notice) {
    if (!setup_.options.quiet && notices_.insert(notice.text).second) handlers_.say(notice.text);
}

void Hub::on(int launcher, const GpuChanged& change) {
    const std::string& host = node(launcher).host;
    record(change.healthy ? "gpu_healed" : "gpu_failed",
           {{"gpu", change.gpu}, {"host", host}, {"detail", change.reason}});
    handlers_.say(change.healthy
                      ? fmt::format("GPU {} on {} passes its checks again", change.gpu, host)
                      : fmt::format("GPU {} on {} is left out: {}", change.gpu, host, change.reason));
}

void Hub::on(int launcher, const Idle& idle) {
    status_.input_bytes = std::max(status_.input_bytes, idle.input_bytes);
    node(launcher).idle = true;
    check_idle();
}

void Hub::act(const Failure& failure) {
    for (const int rank : failure.ranks) {
        record("rank_failed", {{"rank", rank},
                               {"host", seat_of_rank(launch_.layout, rank)->host},
                               {"reason", reason_name(failure.reason)},
                               {"code", failure.code},
                               {"detail", failure.headline}});
    }
}

// srun's own words would follow a verdict that went through it.
void Hub::act(const Say& say) {
    if (!say.verdict || !setup_.context.relayed) return handlers_.say(say.text);
    status_.verdict = say.text;
    if (stopping_) handlers_.say("ending the job: " + say.text.substr(0, say.text.find_first_of(";\n")));
}

void Hub::act(const TellRanks& tell) {
    if (const auto* const finished = std::get_if<control::Finished>(&tell.message)) {
        finished_.ranks.insert(finished_.ranks.end(), finished->ranks.begin(), finished->ranks.end());
        if (!finished_timer_.active()) finished_timer_.start(std::chrono::milliseconds(20));
        return;
    }
    broadcast(tell);
    if (const auto* const epoch = std::get_if<control::Epoch>(&tell.message)) {
        std::vector<int> members;
        for (const control::Member& member : epoch->members) members.push_back(member.rank);
        record("epoch", {{"epoch", static_cast<int>(epoch->epoch)},
                         {"ranks", static_cast<int>(members.size())},
                         {"members", members}});
    }
}

void Hub::act(const StopRanks& stop) {
    stopping_ = stop;
    finished_timer_.stop();
    finished_ = {};
    broadcast(stop);
    // A launcher that is on its way still gets the job's exit code.
    if (arrival_timer_.active()) arrival_timer_.start(std::chrono::seconds(2));
}

void Hub::act(const Relaunch& /*relaunch*/) {
    std::vector<Offer> offers;
    for (const Seat& seat : launch_.layout.seats) {
        if (node(seat.launcher).state == Node::State::lost || seat.ranks == 0) continue;
        offers.emplace_back(*node(seat.launcher).offer).wanted = seat.ranks;
    }
    ++launch_.attempt;
    launch(offers, std::nullopt);
}

void Hub::act(const Finish& finish) {
    summary_ = finish.summary;
    broadcast(finish);
}

void Hub::release_held() {
    hold_timer_.stop();
    for (const Policy::Input& input : std::exchange(held_, {})) decide(input);
}

void Hub::decide(const Policy::Input& input) {
    if (hold_timer_.active()) return held_.push_back(input);
    for (const Policy::Action& action : policy_.handle(input, job_time())) {
        std::visit([this](const auto& content) { this->act(content); }, action);
    }
    if (const auto deadline = policy_.deadline(); deadline && !suspended_at_) {
        policy_timer_.start(*deadline - job_time());
    } else {
        policy_timer_.stop();
    }
}

void Hub::launch(const std::vector<Offer>& offers, std::optional<int> total) {
    const FailureOptions& failure = setup_.options.failure;
    launch_.layout = lay_out(offers, total);
    if (const auto reader = setup_.options.stdin_rank;
        launch_.attempt == 0 && reader >= launch_.layout.ranks) {
        throw Error(fmt::format("--stdin {} names no rank of this job of {}; they count from 0", *reader,
                                counted(launch_.layout.ranks, "rank")));
    }
    if (!total) on(0, Notice{task_count_notice(offers, launch_.layout)});
    launch_.networks = compare_networks(offers);
    launch_.job_id = setup_.id;
    launch_.recovers = failure.keeps_survivors();
    launch_.restarts = failure.action == OnFailure::restart;
    launch_.max_restarts = launch_.restarts ? failure.max_failures : 0;
    launch_.recovery_ms = setup_.options.startup_timeout.count();
    provide_for_ranks();
    fences_ = {};
    if (launch_.attempt == 0) {
        record("job_started", {{"job_id", launch_.job_id},
                               {"ranks", launch_.layout.ranks},
                               {"nodes", launch_.layout.hosts},
                               {"command", setup_.options.command}});
    } else {
        record("job_restarted", {{"attempt", launch_.attempt}, {"ranks", launch_.layout.ranks}});
    }
    decide(Launched{launch_.layout.ranks});
    broadcast(launch_);
}

// What each attempt gets afresh, so that nothing of the one before is believed.
void Hub::provide_for_ranks() {
    // PMIx believes the user id that a client claims, so the namespace serves as the password.
    launch_.pmix_namespace = "rankrun-" + os::random_hex(24);
    launch_.master_host = links_ ? links_->reached_address() : "127.0.0.1";
    const std::string backend = setup_.user.text("RANKRUN_BACKEND");
    std::vector<ReservedPort> ports(
        backend == "env" ? 2 : 1);  // while the old ones are held, so that these differ
    ports_.swap(ports);
    launch_.master_port = ports_.front().number();
    if (backend == "env") {
        launch_.store_port = ports_.back().number();
        launch_.store_token = os::random_hex(64);
    }
    const bool several_hosts = launch_.layout.hosts > 1;
    const auto fresh_folder = [&](const char* name) {
        std::string path =
            fmt::format("{}/{}-{}", setup_.folders.coordination_folder(several_hosts), name, launch_.attempt);
        make_folders(path, 0700);
        return path;
    };
    launch_.rrun_dir = !several_hosts || !setup_.options.coord_dir.empty() ? fresh_folder("rrun") : "";
    launch_.ranks_dir = backend == "file" ? fresh_folder("ranks") : "";
    if (setup_.options.keep_files && setup_.options.coord_dir.empty() && !launch_.rrun_dir.empty()) {
        on(0, Notice{"keeping the coordination files in " + setup_.folders.private_folder()});
    }
}

void Hub::lose(int launcher, const std::string& why) {
    node(launcher).state = Node::State::lost;
    NodeLost lost{launcher, node(launcher).host, why};
    for (const Seat& seat : launch_.layout.seats) {
        if (seat.launcher != launcher) continue;
        lost.first_rank = seat.first_rank;
        lost.ranks = seat.ranks;
    }
    decide(lost);
    check_idle();
}

void Hub::give_up_on_awaited() {
    std::string names;
    for (std::size_t launcher = 0; launcher < nodes_.size(); ++launcher) {
        if (nodes_[launcher].state != Node::State::awaited) continue;
        nodes_[launcher].state = Node::State::lost;
        names += fmt::format("{}{}", names.empty() ? "" : ", ", launcher);
    }
    if (names.empty()) return;
    links_->stop_admitting();
    decide(StopRequest{
        kExitError,
        fmt::format("launcher {} met the others, but never connected to {}; look for a firewall, or "
                    "name a network that the nodes share with --interface",
                    names, node(0).host),
        SIGTERM});
    check_idle();
}

void Hub::check_idle() {
    const auto done = [](const Node& each) { return each.idle || each.state == Node::State::lost; };
    if (!stopping_ || !std::all_of(nodes_.begin(), nodes_.end(), done)) return;
    stopping_.reset();
    for (Node& each : nodes_) each.idle = false;
    decide(AllIdle{});
}

void Hub::record(const char* event, Report::Fields fields) {
    report_.write(event, fields);
    if (std::string error = report_.take_error(); !error.empty()) {
        loop_.post([this, error = std::move(error)] { decide(StopRequest{kExitError, error, SIGTERM}); });
    }
}

void Hub::send(int launcher, const ToAgent& message) {
    if (launcher == 0) {
        handlers_.to_own_agent(message);
    } else if (links_) {
        links_->send(launcher, wire::encode(message));
    }
}

void Hub::send_to_owner(int rank, const ToAgent& message) {
    if (const Seat* const seat = seat_of_rank(launch_.layout, rank)) send(seat->launcher, message);
}

void Hub::broadcast(const ToAgent& message) {
    const std::string encoded = links_ ? wire::encode(message) : "";
    for (int launcher = 1; std::cmp_less(launcher, nodes_.size()); ++launcher)
        links_->send(launcher, encoded);
    handlers_.to_own_agent(message);
}

}  // namespace rankrun::launcher
