#include "ranks/claim_board.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <filesystem>
#include <thread>

#include "os/files.hpp"
#include "ranks/job_folders.hpp"

namespace rankrun::launcher {

os::UniqueFd ClaimBoard::take_turn() const {
    constexpr int kTries = 500;
    os::UniqueFd parent(::open((folder_ + "/..").c_str(), O_RDONLY | O_CLOEXEC | O_DIRECTORY));
    for (int tries = 0; parent && tries < kTries; ++tries) {
        if (::flock(parent.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) break;
        std::this_thread::sleep_for(std::chrono::milliseconds(2));
    }
    return parent;
}

std::vector<std::string> ClaimBoard::read_others() const {
    constexpr std::size_t kLongestClaim = std::size_t{4} << 20;
    std::vector<std::string> claims;
    for (const std::string& folder : folders_of_live_jobs(std::filesystem::path(folder_).parent_path())) {
        if (folder == folder_) continue;
        if (auto claim = os::read_private_file(folder + '/' + topic_, kLongestClaim))
            claims.push_back(std::move(*claim));
    }
    return claims;
}

void ClaimBoard::publish(const std::string& text) const {
    os::publish_file(folder_ + '/' + topic_, text);
}

}  // namespace rankrun::launcher
