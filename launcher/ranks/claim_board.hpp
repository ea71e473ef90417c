// Lets one user's rankruns on a host tell each other what they use. Each writes a file in its private folder,
// and reads the files in the private folders beside it. The file of a rankrun that was killed does not count.
#pragma once

#include <string>
#include <vector>

#include "os/unique_fd.hpp"

namespace rankrun::launcher {

class ClaimBoard {
public:
    /// `topic` is the name of the files.
    ClaimBoard(std::string private_folder, std::string topic)
        : folder_(std::move(private_folder)), topic_(std::move(topic)) {}

    /// Keeps the others from claiming until the result is closed, so that two which start together do not
    /// choose the same. It waits for at most a second, because any user can take this lock.
    os::UniqueFd take_turn() const;
    std::vector<std::string> read_others() const;
    /// The claim lasts until the folder is removed, or this rankrun has died.
    void publish(const std::string& text) const;

private:
    std::string folder_, topic_;
};

}  // namespace rankrun::launcher
