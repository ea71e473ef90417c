#include "ranks/output/files.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>
#include <cstdio>

#include "io/limits.hpp"
#include "os/files.hpp"
#include "ranks/job_folders.hpp"

namespace rankrun::launcher {

OutputFile::OutputFile(EventLoop& loop, os::UniqueFd file, const std::string& failure, Callback on_progress)
    : fd(std::move(file)), writer(loop, fd.get(), std::move(on_progress), [failure](int code) {
          throw os::SystemError(failure, code);
      }) {}

RankFiles::RankFiles(EventLoop& loop, std::string folder, Callback on_progress)
    : loop_(loop), folder_(std::move(folder)), on_progress_(std::move(on_progress)) {}

void RankFiles::open(Ranks ranks, Callback then) {
    if (!any()) return then();
    Request& request = requests_.emplace_back(Request{std::move(ranks), std::move(then)});
    for (int rank = request.seat.first_rank; request.seat.holds(rank); ++rank) {
        for (const int stream : {STDOUT_FILENO, STDERR_FILENO}) {
            if (const Key key{{request.job, rank}, stream}; !files_.contains(key)) request.opened[key];
        }
    }
    if (requests_.size() == 1) open_next();
}

Writer* RankFiles::writer(ProcId id, int stream) {
    return any() ? &files_.at({id, stream}).writer : nullptr;
}

void RankFiles::close_unless(const std::set<int>& heard) {
    std::set<int> still_open;
    for (auto file = files_.begin(); file != files_.end();) {
        const int job = file->first.first.job;
        const bool over = over_.contains(job),
                   spent = over && !heard.contains(job) && file->second.writer.finished();
        if (over && !spent) still_open.insert(job);
        file = spent ? files_.erase(file) : std::next(file);
    }
    over_ = std::move(still_open);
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
    if (request.first && request.job == 0 && request.seat.first_local == 0)
        remove_stale(request.in_job, request.seat.launcher == 0);
    // Without O_NONBLOCK, a FIFO that nobody reads would hold the ranks for ever.
    const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK | (request.first ? O_TRUNC : 0);
    for (auto& [key, fd] : request.opened) {
        const std::string path = path_of(key), failure = "cannot write to " + path;
        fd.reset(::open(path.c_str(), flags, 0666));
        if (!fd) throw resource_error(failure);
    }
}

// Only one launcher may remove spawned jobs' files, since another's ranks could have spawned by the time it
// does.
void RankFiles::remove_stale(int ranks, bool spawned_too) const {
    if (::access(folder_.c_str(), R_OK) != 0) return;
    for (const std::string& name : os::list_folder(folder_)) {
        ProcId id;
        if (std::sscanf(name.c_str(), "job-%9d-rank-%9d", &id.job, &id.rank) != 2 &&
            std::sscanf(name.c_str(), "rank-%9d", &id.rank) != 1)
            continue;
        const std::string path = folder_ + '/' + name;
        const bool own_name = path == path_of({id, STDOUT_FILENO}) || path == path_of({id, STDERR_FILENO});
        struct stat file {};
        if (own_name && (id.job > 0 ? spawned_too : id.rank >= ranks) && ::lstat(path.c_str(), &file) == 0 &&
            S_ISREG(file.st_mode))
            ::unlink(path.c_str());
    }
}

std::string RankFiles::path_of(Key key) const {
    const auto [id, stream] = key;
    return fmt::format("{}/{}rank-{}.{}", folder_, id.job > 0 ? fmt::format("job-{}-", id.job) : "", id.rank,
                       stream == STDOUT_FILENO ? "out" : "err");
}

}  // namespace rankrun::launcher
