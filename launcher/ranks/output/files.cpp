#include "ranks/output/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include "io/limits.hpp"
#include "os/files.hpp"
#include "os/text.hpp"
#include "ranks/job_folders.hpp"

namespace rankrun::launcher {

OutputFile::OutputFile(EventLoop& loop, os::UniqueFd file, const std::string& failure, Callback on_progress)
    : fd(std::move(file)), writer(loop, fd.get(), std::move(on_progress), [failure](int code) {
          throw os::SystemError(failure, code);
      }) {}

RankFiles::RankFiles(EventLoop& loop, std::string folder, Callback on_progress)
    : loop_(loop), folder_(std::move(folder)), on_progress_(std::move(on_progress)) {}

void RankFiles::open(const Seat& seat, int ranks, bool first, Callback then) {
    if (!any()) return then();
    Request& request = requests_.emplace_back(Request{seat, ranks, first, std::move(then)});
    for (int rank = seat.first_rank; seat.holds(rank); ++rank) {
        for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
            if (!files_.contains({rank, stream})) request.opened[{rank, stream}];
        }
    }
    if (requests_.size() == 1) open_next();
}

Writer* RankFiles::writer(int rank, int stream) {
    return any() ? &files_.at({rank, stream}).writer : nullptr;
}

void RankFiles::add_writers(std::vector<Writer*>& writers) {
    for (auto& [key, file] : files_) writers.push_back(&file.writer);
}

void RankFiles::open_next() {
    loop_.in_background([this, &request = requests_.front()] { open_now(request); },
                        [this](bool succeeded) {
                            Request request = std::move(requests_.front());
                            requests_.pop_front();
                            if (!requests_.empty()) open_next();
                            if (!succeeded) return;
                            for (auto& [key, fd] : request.opened)
                                files_.try_emplace(key, loop_, std::move(fd),
                                                   "cannot write to " + path_of(key), on_progress_);
                            request.then();
                        });
}

void RankFiles::open_now(Request& request) const {
    make_folders(folder_, 0777);
    if (request.first && request.seat.first_local == 0) remove_stale(request.ranks);
    // Without O_NONBLOCK, a FIFO that nobody reads would hold the ranks for ever.
    const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | (request.first ? O_TRUNC : 0);
    for (auto& [key, fd] : request.opened) {
        const std::string path = path_of(key), failure = "cannot write to " + path;
        fd.reset(::open(path.c_str(), flags, 0666));
        if (!fd) throw resource_error(failure);
    }
}

void RankFiles::remove_stale(int ranks) const {
    if (::access(folder_.c_str(), R_OK) != 0) return;
    for (const std::string& name : os::list_folder(folder_)) {
        if (!os::matches(name, {"rank-*.out", "rank-*.err"})) continue;
        const std::string number = name.substr(5, name.size() - 9), path = folder_ + '/' + name;
        const long long rank = os::parse_integer(number).value_or(0);
        struct stat file {};
        if (rank >= ranks && number == std::to_string(rank) && ::lstat(path.c_str(), &file) == 0 &&
            S_ISREG(file.st_mode))
            ::unlink(path.c_str());
    }
}

std::string RankFiles::path_of(Key key) const {
    return fmt::format("{}/rank-{}.{}", folder_, key.first, key.second == STDOUT_FILENO ? "out" : "err");
}

}  // namespace rankrun::launcher
