// Where a roll is called: at an endpoint that the command line names, or at one that a file in -d does.
#pragma once

#include "link/invitation.hpp"

namespace rankrun::launcher {

class RollPlace {
public:
    RollPlace(const JobSpec& spec, const os::Environment& environment);

    /// For messages.
    std::string name() const { return file_.empty() ? endpoint_.text() : file_; }
    std::string advice_on_keys() const;
    bool is_folder() const { return !file_.empty(); }
    bool on_loopback() const;

    /// Where to call, and with which key. Nothing if the file is not there yet.
    std::optional<Invitation> look_up() const;
    /// Whether this launcher is to serve, unless another does.
    bool may_serve() const;
    /// Listens, and makes that known. The socket is empty if another launcher has the endpoint.
    HubListener claim() const;
    /// When the job is over.
    void vacate() const;

private:
    const JobSpec& spec_;
    const os::Environment& environment_;
    std::string file_;
    os::Endpoint endpoint_;
    std::string key_, key_source_;
};

}  // namespace rankrun::launcher
