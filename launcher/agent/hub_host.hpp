// Runs the hub inside an agent: it gives it the time and what the links bring, and carries out what it asks
// for. A job on one host has a hub too. Under --failover the input waits while the hub lacks a majority.
#pragma once

#include <deque>

#include "agent/rendezvous.hpp"
#include "agent/report.hpp"
#include "hub/hub.hpp"
#include "link/hub_links.hpp"
#include "link/majority.hpp"

namespace rankrun::launcher {

class HubHost {
public:
    struct Handlers {
        /// Called from the loop, never from inside a call to this.
        std::function<void(const Stamped<Order>&)> to_own_agent;
        std::function<void(bool in_doubt)> on_doubt;
    };
    struct Inheritance {
        Legacy legacy;
        std::string why;  ///< the last hub was lost
    };

    HubHost(EventLoop& loop, Setup& setup, Forwarder& output, Handlers handlers,
            std::optional<Inheritance> inheritance = {});

    /// No rank starts until the file is open.
    void open_report(Record::Values circumstances);
    /// The hub gets it from the loop, after all that was posted before.
    void post(Hub::Input input);
    /// Calls `done` once the other launchers have left.
    void when_alone(Callback done);
    void record_end(int code);
    JobStatus status(int code) const { return hub_.status(code); }
    /// Whether it speaks for the job: it is no heir that has yet to be backed, and has not resigned.
    bool is_in_office() const { return !inheritance_ && !resigned_; }

private:
    void open_links();
    bool is_backed();
    void review_backing();
    void take_office();
    void resign();
    void feed(Hub::Input input);
    void handle(Hub::Input input);
    void trace(const Hub::Input& input);
    void carry_out(Hub::Send& send);
    void carry_out(const Say& say) { output_.say(say.text); }
    void carry_out(Record& record);
    void carry_out(const Hub::Prepare& prepare);
    void carry_out(const Hub::StopAdmitting& /*stop*/) { links_->stop_admitting(); }
    void open_report_file(const std::string& job_id, int ranks, bool continues);
    void trace_line(const std::string& text);

    EventLoop& loop_;
    Setup& setup_;
    Forwarder& output_;
    Handlers handlers_;
    std::optional<Inheritance> inheritance_;
    const Time began_ = Clock::now();
    Hub hub_;
    Timer timer_;
    Report report_;
    Record::Values circumstances_;
    bool report_awaits_layout_ = false;  // its name has the number of ranks
    std::optional<Hub::Prepare> behind_report_;
    RendezvousMaker rendezvous_;
    std::optional<HubLinks> links_;
    std::shared_ptr<void> entrance_;  // StartHooks::admit_latecomers

    std::optional<Majority> majority_;
    bool needs_backing_ = false;  // from the first legacy, since nobody can succeed it before, to the Finish
    bool in_doubt_ = false, resigned_ = false;
    std::deque<Hub::Input> waiting_;
    Timer backing_timer_, doubt_timer_;
};

}  // namespace rankrun::launcher
