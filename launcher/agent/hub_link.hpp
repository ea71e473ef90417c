// The agent's connection to the hub, wherever the hub runs. HubLink drives this launcher's Membership state
// machine: it feeds in the time and the input from the links, and carries out the effects that come back. A
// job on one host has a hub too, but no links.
#pragma once

#include "agent/endpoints.hpp"
#include "agent/report.hpp"
#include "link/accepted_links.hpp"
#include "link/dialed_links.hpp"
#include "membership/membership.hpp"

namespace rankrun::launcher {

class HubLink {
public:
    /// The handlers are called from the loop, never from inside a call to a HubLink method.
    struct Handlers {
        std::function<void(const Stamped<Order>&)> on_order;
        std::function<void(bool held)> on_hold;
        /// This handler must end the ranks, and then call ranks_are_gone().
        std::function<void(bool kills)> on_detached;
        std::function<void(const GaveUp&)> on_gave_up;
        std::function<Offer()> make_offer;
    };

    HubLink(EventLoop& loop, Setup& setup, Forwarder& output, Handlers handlers);

    void open();
    void send_offer() { send(handlers_.make_offer()); }
    /// Sends an event to the hub, stamped with the generation of the last order received.
    void send(Event event);
    void ranks_are_gone();
    /// Closes the links for good. No handler is called after this.
    void quit();
    bool has_successors() const { return membership_ && membership_->has_successors(); }

    /// Whether the hub runs in this launcher. The public methods below may be called only if it does.
    bool leads() const { return membership_ && membership_->hub() != nullptr; }
    void tell_hub(Hub::Input input);
    /// Opens the --report file. No rank starts until the file is open.
    void open_report(Record::Values job_details);
    /// Calls `done` once the other launchers have left.
    void when_alone(Callback done);
    void record_end(int code);
    void expect_kill(const std::string& signal) { report_.expect_kill(signal); }
    JobStatus status(int code) const { return membership_->hub()->status(code); }

private:
    Membership::Settings settings() const;
    void run(Membership::Effects effects);
    void wake();
    void close();
    void end_waiting();

    void carry_out(const net::Dial& dial) { dialed_->dial(dial); }
    void carry_out(const net::Send& send);
    void carry_out(const net::Abort& abort);
    void carry_out(const Execute& execute);
    void carry_out(const HoldRanks& hold) const { handlers_.on_hold(hold.held); }
    void carry_out(const Detached& detached);
    void carry_out(const Attached& attached);
    void carry_out(GaveUp& gave_up);
    void carry_out(const Elected& elected);
    void carry_out(const CandidatesChanged& changed);
    void carry_out(const AllLeft& left);
    void carry_out(const Say& say) { output_.say(say.text); }
    void carry_out(Record& record);
    void carry_out(const Hub::Prepare& prepare);
    void open_report_file(const ReportOptions& options, const std::string& job_id, int ranks, bool continues);

    EventLoop& loop_;
    Setup& setup_;
    Forwarder& output_;
    Handlers handlers_;
    std::optional<ContactInfo> own_;  // where this launcher listens, if it does
    std::optional<Membership> membership_;
    std::optional<DialedLinks> dialed_;
    std::optional<AcceptedLinks> accepted_;
    Timer timer_;
    std::optional<Time> wakes_at_;
    int generation_ = 0;
    bool was_detached_ = false, has_quit_ = false;

    Report report_;
    Record::Values job_details_;
    bool report_awaits_layout_ = false;  // the report's file name contains the number of ranks
    std::optional<Hub::Prepare> behind_report_;
    EndpointMaker endpoints_;
    std::unique_ptr<JoinPoint> join_point_;
    bool alone_ = false;
    Callback when_alone_;
    Timer report_timer_{loop_, [this] { end_waiting(); }};
};

}  // namespace rankrun::launcher
