// Where a roll is called: at an endpoint that the command line names, or at one that a private file does.
//
// The file is in -d. A job with an endpoint and --failover has one too, in the home folder, since its hub may
// move. It also lists the launchers that may be elected. So a node 0 that is started again can tell whether
// its job is still there, and does not begin a second one.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "link/contact_info.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::launcher {

// Shows that a job still has a launcher, to a launcher that can see the job's folder but not reach the job.
// Each holds a shared lock on one file, which the kernel releases however that launcher ends. On a file
// system without locks, nobody ever seems to hold it.

class JobLock {
public:
    explicit JobLock(std::string path) : path_(std::move(path)) {}
    JobLock(const JobLock&) = delete;
    JobLock& operator=(const JobLock&) = delete;
    /// The last holder removes the file.
    ~JobLock();

    /// Holds it, if no other launcher does.
    bool hold_first();
    void hold();

private:
    bool lock(short kind);

    std::string path_;
    os::UniqueFd file_;
};

/// What the file holds.
struct JobFile {
    ContactInfo server;
    std::string link_key;
    std::vector<Contact> candidates;
    void fields(auto& io) { io(server, link_key, candidates); }
};

class RendezvousPlace {
public:
    RendezvousPlace(const RendezvousOptions& options, const Role& role, bool may_fail_over,
                    const os::Environment& environment);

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
    const RendezvousOptions& options_;
    const Role& role_;
    std::string file_;
    os::Endpoint endpoint_;
    std::string key_, key_source_;
    std::optional<JobLock> lock_;
    int asked_ = 0;
    std::mutex mutex_;
    int written_ = 0;
};

}  // namespace rankrun::launcher
