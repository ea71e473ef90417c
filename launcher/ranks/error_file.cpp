#include "ranks/error_file.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <fstream>
#include <nlohmann/json.hpp>

namespace rankrun::launcher {

void take_error_file(const std::string& path, RankEnded& ended) {
    constexpr off_t kLongestFile = 1 << 20;
    constexpr std::size_t kLongestMessage = 4096;
    struct stat file {};
    if (::lstat(path.c_str(), &file) != 0 || !S_ISREG(file.st_mode) || file.st_size > kLongestFile) return;
    const auto content = nlohmann::json::parse(std::ifstream(path), nullptr, false);
    ::unlink(path.c_str());
    // The format is {"message": {"message": "ValueError: ...", "extraInfo": ...}}, or the same with the text
    // in place of the inner object.
    const nlohmann::json* message = &content;
    while (message->contains("message")) message = &message->at("message");
    if (!message->is_string()) return;
    ended.error = message->get<std::string>().substr(0, kLongestMessage);
    // Use the file's modification time, because the timestamp inside it has only whole seconds.
    ended.error_time = file.st_mtim.tv_sec * 1'000'000 + file.st_mtim.tv_nsec / 1000;
}

}  // namespace rankrun::launcher
