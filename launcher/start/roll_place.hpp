// Where a roll is called: at an endpoint that the command line names, or at one that a private file does.
//
// The file is in -d. A job with an endpoint and --failover has one too, in the home folder, since its hub may
// move. It also lists the launchers that may be elected. So a node 0 that is started again can tell whether
// its job is still there, and does not begin a second one.
#pragma once

#include <memory>
#include <mutex>

#include "link/invitation.hpp"
#include "start/job_lock.hpp"

namespace rankrun::launcher {

/// What the file holds.
struct JobFile {
    Invitation desk;
    std::string link_key;
    std::vector<Contact> candidates;
    void fields(auto& io) { io(desk, link_key, candidates); }
};

class RollPlace {
public:
    RollPlace(const JobSpec& spec, const os::Environment& environment);

    /// For messages.
    std::string name() const { return is_folder() ? file_ : endpoint_.text(); }
    std::string advice_on_keys() const;
    bool is_folder() const { return endpoint_.host.empty(); }
    bool on_loopback() const;
    /// Empty if the job has none.
    const std::string& file() const { return file_; }
    /// Only if it has a file.
    JobLock& lock() { return lock_.value(); }

    std::optional<JobFile> read() const;
    struct Ways {
        std::vector<os::Endpoint> endpoints;
        std::string key;
    };
    /// Where to call. There is nowhere while a folder has no file.
    Ways look_up(const std::optional<JobFile>& file) const;
    /// Whether this launcher is to serve, unless another does.
    bool may_serve() const;
    /// Listens as node 0. The socket is empty if another launcher has the endpoint.
    HubListener claim() const;
    /// Listens at a port that only the file leads to.
    HubListener listen_anywhere() const;
    /// Returns the work of writing the file, which may block and may run on any thread. Of several that
    /// overlap, the one that was asked for last prevails.
    std::function<void()> writing(JobFile content);
    /// When the job is over.
    void vacate();

private:
    const JobSpec& spec_;
    const os::Environment& environment_;
    std::string file_;
    os::Endpoint endpoint_;
    std::string key_, key_source_;
    std::optional<JobLock> lock_;
    int asked_ = 0;
    std::mutex mutex_;
    int written_ = 0;
};

}  // namespace rankrun::launcher
