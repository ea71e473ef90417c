// Runs the hub inside node 0's agent: it gives it the time and what the links bring, and carries out what it
// asks for. A job on one host has a hub too.
#pragma once

#include "agent/rendezvous.hpp"
#include "agent/report.hpp"
#include "hub/hub.hpp"
#include "link/hub_links.hpp"

namespace rankrun::launcher {

class HubHost {
public:
    /// `to_own_agent` is called from the loop, never from inside a call to this.
    HubHost(EventLoop& loop, Setup& setup, Forwarder& output,
            std::function<void(const Stamped<Order>&)> to_own_agent);

    /// No rank starts until the file is open.
    void open_report(Record::Values circumstances);
    /// The hub gets it from the loop, after all that was posted before.
    void post(Hub::Input input);
    /// Calls `done` once the other launchers have left.
    void when_alone(Callback done);
    void record_end(int code);
    JobStatus status(int code) const { return hub_.status(code); }

private:
    void feed(Hub::Input input);
    void trace(const Hub::Input& input);
    void carry_out(Hub::Send& send);
    void carry_out(const Say& say) { output_.say(say.text); }
    void carry_out(Record& record);
    void carry_out(const Hub::Prepare& prepare);
    void carry_out(const Hub::StopAdmitting& /*stop*/) { links_->stop_admitting(); }
    void open_report_file();
    void trace_line(const std::string& text);

    EventLoop& loop_;
    Setup& setup_;
    Forwarder& output_;
    std::function<void(const Stamped<Order>&)> to_own_agent_;
    const Time began_ = Clock::now();
    Hub hub_;
    Timer timer_;
    Report report_;
    Record::Values circumstances_;
    bool report_awaits_layout_ = false;  // its name has the number of ranks
    std::optional<Hub::Prepare> behind_report_;
    RendezvousMaker rendezvous_;
    std::optional<HubLinks> links_;
};

}  // namespace rankrun::launcher
