#include "ranks/output/files.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <cstdio>

#include "io/file_claim.hpp"
#include "io/limits.hpp"
#include "os/files.hpp"
#include "ranks/job_folders.hpp"
#include "ranks/output/route.hpp"

namespace rankrun::launcher {

OutputFile::OutputFile(EventLoop& loop, os::UniqueFd file, const std::string& failure, Callback on_progress)
    : fd(std::move(file)), writer(loop, fd.get(), std::move(on_progress), [failure](int code) {
          throw os::SystemError(failure, code);
      }) {}

void RankFiles::open(Wanted wanted, Callback then) {
    if (wanted.paths.empty()) return then();
    Request& request = requests_.emplace_back(Request{std::move(wanted), std::move(then)});
    for (const std::string& path : request.paths) {
        if (!files_.contains(path)) request.opened[path];
    }
    if (requests_.size() == 1) open_next();
}

void RankFiles::close(const std::function<bool(int job)>& is_over) {
    for (auto entry = files_.begin(); entry != files_.end();) {
        const bool spent = is_over(entry->second.job) && entry->second.file.writer.finished();
        entry = spent ? files_.erase(entry) : std::next(entry);
    }
}

void RankFiles::add_writers(std::vector<Writer*>& writers) {
    for (auto& [path, entry] : files_) writers.push_back(&entry.file.writer);
}

void RankFiles::open_next() {
    const auto open_now = [&request = requests_.front()] {
        if (request.before) request.before();
        // Without O_NONBLOCK, opening a FIFO that nobody reads would hold up the ranks forever.
        const int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | O_NONBLOCK;
        for (auto& [path, fd] : request.opened) {
            const std::string failure = "cannot write to " + path;
            make_folders(path.substr(0, path.rfind('/')), 0777);
            fd.reset(::open(path.c_str(), flags, 0666));
            if (!fd) throw resource_error(failure);
            claim_file(fd.get(), path, request.job_id, request.replaces);
        }
    };
    loop_.in_background(open_now, [this](bool succeeded) {
        Request request = std::move(requests_.front());
        requests_.pop_front();
        if (!requests_.empty()) open_next();
        if (!succeeded) return;
        for (auto& [path, fd] : request.opened)
            files_.try_emplace(path, request.job, loop_, std::move(fd), "cannot write to " + path,
                               on_progress_);
        request.then();
    });
}

void remove_stale_rank_files(const std::string& folder, const std::string& job_id, int ranks,
                             bool spawned_too) {
    if (::access((folder + "/.").c_str(), R_OK) != 0) return;
    // Every node checks rank 0's file, so that no node of a second job starts, even if its own files are
    // free.
    check_unclaimed(folder + '/' + rank_file_name({}, STDOUT_FILENO), job_id);
    for (const std::string& name : os::list_folder(folder)) {
        ProcId id;
        if (std::sscanf(name.c_str(), "job-%9d-rank-%9d", &id.job, &id.rank) != 2 &&
            std::sscanf(name.c_str(), "rank-%9d", &id.rank) != 1)
            continue;
        const std::string path = folder + '/' + name;
        const bool own_name =
            name == rank_file_name(id, STDOUT_FILENO) || name == rank_file_name(id, STDERR_FILENO);
        struct stat file {};
        if (own_name && (id.job > 0 ? spawned_too : id.rank >= ranks) && ::lstat(path.c_str(), &file) == 0 &&
            S_ISREG(file.st_mode)) {
            check_unclaimed(path, job_id);
            ::unlink(path.c_str());
        }
    }
}

}  // namespace rankrun::launcher
