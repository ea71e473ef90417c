// Where the rendezvous server is found: at an endpoint from the command line, or at one that is recorded in a
// private job file.
//
// The job file is in the folder given with -d. A job with an endpoint and --failover also has one, in the
// home folder, because its hub may move to another node. The file also lists the candidates for leader. This
// lets a restarted node 0 tell whether its job is still running, so that it does not start a second one.
#pragma once

#include <memory>
#include <mutex>
#include <string>

#include "link/contact_info.hpp"
#include "os/unique_fd.hpp"

namespace rankrun::launcher {

// Shows whether a job still has a live launcher, even to a launcher that can see the job's folder but cannot
// reach the job. Every launcher holds a shared lock on one file, and the kernel releases the lock however
// that launcher ends. On a file system without locks, the lock always appears to be free.
class JobLock {
public:
    explicit JobLock(std::string path) : path_(std::move(path)) {}
    JobLock(const JobLock&) = delete;
    JobLock& operator=(const JobLock&) = delete;
    /// The last holder removes the file.
    ~JobLock();

    /// Takes the lock if no other launcher holds it, and returns whether it did.
    bool hold_first();
    void hold();

private:
    bool lock(short kind);

    std::string path_;
    os::UniqueFd file_;
};

/// The contents of the job file.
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

    /// Returns the job file's path or the endpoint, for messages.
    std::string name() const { return is_folder() ? file_ : endpoint_.text(); }
    std::string advice_on_keys() const;
    bool is_folder() const { return endpoint_.host.empty(); }
    bool on_loopback() const;
    /// Returns the job file's path, or "" if the job has no such file.
    const std::string& file() const { return file_; }
    /// Call this only if the job has a job file.
    JobLock& lock() { return lock_.value(); }

    std::optional<JobFile> read() const;
    struct Ways {
        std::vector<os::Endpoint> endpoints;
        std::string key;
    };
    /// Returns the server's endpoints and key. With a folder, there are no endpoints until the job file
    /// exists.
    Ways look_up(const std::optional<JobFile>& file) const;
    /// Whether this launcher should run the rendezvous server, unless another already does.
    bool may_serve() const;
    /// Opens node 0's listening socket. The socket is empty if another launcher already listens at the
    /// endpoint.
    HubListener claim() const;
    /// Listens on any free port. Other launchers can find that port only through the job file.
    HubListener listen_anywhere() const;
    /// Returns a function that writes the job file. The function may block, and may run on any thread. If
    /// several overlap, the content of the latest call to writing() wins.
    std::function<void()> writing(JobFile content);
    /// Call this when the job is over. Cancels pending writes, and removes the job file unless files are to
    /// be kept.
    void withdraw();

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
