#include "ranks/warm/standby.hpp"

#include <fmt/core.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <filesystem>
#include <fstream>
#include <rankrun/placement/binding.hpp>

#include "io/console.hpp"
#include "io/descriptor_passing.hpp"
#include "io/limits.hpp"
#include "os/files.hpp"
#include "os/text.hpp"
#include "ranks/process_tree.hpp"

namespace rankrun::launcher {
namespace {

constexpr off_t kLongestLog = off_t{2} << 20;
constexpr std::size_t kRoomForVariables = 8192;

// These lead to the running attempt, or differ in the next one.
const os::Patterns kOfAttempt{"PMIX_*",
                              "PMI_*",
                              "MASTER_PORT",
                              "RRUN_SOCKET_*",
                              "RRUN_COORD_DIR",
                              "RANKRUN_COORD_DIR",
                              "RANKRUN_ADDR",
                              "RANKRUN_TOKEN",
                              "RANKRUN_CONTROL",
                              "RANKRUN_HEARTBEAT",
                              "RANKRUN_ATTEMPT",
                              "RANKRUN_DEFAULTS",
                              "NCCL_RAS_ADDR",
                              "TORCHELASTIC_RESTART_COUNT",
                              "TORCHELASTIC_ERROR_FILE"};
// These make a process a rank, together with the scheduler's.
const os::Patterns kOfRank{"RANK",
                           "ROLE_RANK",
                           "GROUP_RANK",
                           "RANKRUN_RANK",
                           "RANKRUN_NODE_RANK",
                           "RRUN_RANK",
                           "OMPI_COMM_WORLD_RANK",
                           "MASTER_ADDR"};

os::UniqueFd file_with(const std::string& bytes) {
    os::UniqueFd file(::memfd_create("rankrun-warm", MFD_CLOEXEC));
    if (!file || write_fully(file.get(), bytes) != 0)
        throw resource_error("cannot make a file for --warm-restart");
    return file;
}

off_t size_of(const os::UniqueFd& file) {
    struct stat status {};
    return ::fstat(file.get(), &status) == 0 ? status.st_size : 0;
}

const std::string& hook_folder() {
    static const std::string folder = own_library_file("--warm-restart", "warm");
    return folder;
}

void lead_python_path(os::Environment& environment) {
    const std::optional<std::string> users = environment.get("PYTHONPATH");
    if (users) environment.set("RANKRUN_WARM_PYTHONPATH", *users);
    environment.set("PYTHONPATH", hook_folder() + (users.value_or("").empty() ? "" : ':' + *users));
}

// An import that reads one of the attempt's variables is stopped. They are blank in case such a read goes
// unseen.
os::Environment blanked(os::Environment environment) {
    for (const auto& [name, value] : environment.entries()) {
        if (os::matches(name, kOfAttempt)) environment.set(name, "");
    }
    return environment;
}

void add_changes(std::vector<std::string>& fields, const os::Environment& from, const os::Environment& to) {
    for (const auto& [name, value] : from.entries()) {
        if (!to.has(name)) fields.push_back(name);
    }
    for (const auto& [name, value] : to.entries()) {
        if (from.get(name) != value) fields.push_back(fmt::format("{}={}", name, value));
    }
}

void move_threads(pid_t pid, const placement::IdSet& cpus) {
    for (const pid_t thread : threads_of(pid)) {
        ::sched_setaffinity(thread, cpus.mask().size() * sizeof(unsigned long),
                            reinterpret_cast<const cpu_set_t*>(cpus.mask().data()));
    }
}

}  // namespace

bool is_python(const Program& program) {
    const auto names_python = [](const std::string& path) {
        const std::string name = std::filesystem::path(path).filename();
        return name.starts_with("python") && name.find_first_not_of("0123456789.t", 6) == std::string::npos;
    };
    if (names_python(program.path())) return true;
    const std::string text = os::read_text(program.path());
    const std::vector<std::string> words = os::split(text.substr(0, text.find('\n')), ' ');
    return text.starts_with("#!") && words.size() <= 3 && std::ranges::any_of(words, names_python);
}

Standby::Standby(EventLoop& loop, PythonStart like, bool knows_rank, const Scheduler& scheduler,
                 Handlers handlers)
    : loop_(loop),
      scheduler_(scheduler),
      like_(std::move(like)),
      knows_rank_(knows_rank),
      handlers_(std::move(handlers)),
      log_(file_with("")) {}

void Standby::add_hook(os::Environment& environment) const {
    lead_python_path(environment);
    environment.set("RANKRUN_WARM_LOG", fmt::format("/proc/{}/fd/{}", ::getpid(), log_.get()));
}

std::string Standby::log() const {
    std::string bytes(static_cast<std::size_t>(sent_size_), '\0');
    bytes.resize(
        static_cast<std::size_t>(std::max<ssize_t>(::pread(log_.get(), bytes.data(), bytes.size(), 0), 0)));
    return bytes;
}

void Standby::set_log(const std::string& log) {
    if (std::ssize(log) > size_of(log_))
        write_fully(log_.get(), log.substr(static_cast<std::size_t>(size_of(log_))));
}

bool Standby::has_news() {
    const off_t size = std::min(size_of(log_), kLongestLog);
    return std::exchange(seen_size_, size) == size && size > sent_size_ && !dismissed_for_;
}

std::vector<std::string> Standby::forbidden() const {
    std::vector<std::string> patterns(kOfAttempt.begin(), kOfAttempt.end());
    if (knows_rank_) return patterns;
    patterns.insert(patterns.end(), kOfRank.begin(), kOfRank.end());
    patterns.insert(patterns.end(), scheduler_.rank_variables.begin(), scheduler_.rank_variables.end());
    return patterns;
}

void Standby::catch_up() {
    sent_size_ = seen_size_;
    if (pid_ == 0) return spawn();
    if (send({"import"}, {log_.get()})) ++unanswered_;
}

// The process starts without a rank's variables, so that nothing which reads /proc takes it for one.
void Standby::spawn() {
    os::Environment wanted = blanked(like_.environment);
    lead_python_path(wanted);
    os::Environment first = wanted;
    first.erase_matching(kOfAttempt);
    first.erase_matching(kOfRank);
    for (const std::string& name : scheduler_.rank_variables) first.erase(name);
    first.set("LD_PRELOAD", hook_folder() + "/getenv-watch.so " + first.text("LD_PRELOAD"));
    std::vector<std::string> order{"begin", std::to_string(limit_), os::join(forbidden(), " ")};
    add_changes(order, first, wanted);
    first.set("RANKRUN_WARM_ROOM", std::string(kRoomForVariables, ' '));

    auto [own_end, its_end] = make_socket_pair(SOCK_SEQPACKET, /*watched=*/true);
    const os::UniqueFd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
    const placement::Binding binding(like_.plan);
    const auto prepare = [&binding, launcher = ::getpid()] {
        ::prctl(PR_SET_PTRACER, launcher);
        binding.apply();
        return true;
    };
    pid_ = Spawn(like_.program, first,
                 {.standard = {null.get(), null.get(), null.get()},
                  .extra = its_end.get(),
                  .kept = like_.request.kept,
                  .open_files = like_.request.open_files,
                  .ignored = like_.request.ignored,
                  .before_exec = prepare})
               .finish();
    set_aside(pid_);
    score_ = os::read_text("/proc/self/oom_score_adj");
    std::ofstream(fmt::format("/proc/{}/oom_score_adj", pid_)) << 1000;
    readable_.emplace(loop_, own_end.get(), Watch::For::reading, [this] { read_message(); });
    readable_->start();
    channel_ = std::move(own_end);
    unanswered_ = 1;
    send(order, {log_.get(), file_with("").get(), file_with("").get(), file_with("").get()});
}

bool Standby::send(const std::vector<std::string>& fields, const std::vector<int>& descriptors) {
    std::string bytes;
    for (const std::string& field : fields) bytes.append(field).append(1, '\0');
    return send_descriptors(channel_.get(), {file_with(bytes).get()}) &&
           send_descriptors(channel_.get(), descriptors);
}

void Standby::read_message() {
    std::array<char, 1024> buffer{};
    const ssize_t size = ::recv(channel_.get(), buffer.data(), buffer.size() - 1, 0);
    // A peer that exits with orders unread causes one error, after which its last messages can still be read.
    if (size < 0) return;
    if (size == 0) return on_exit();
    const std::string message = buffer.data(), rest = message.substr(message.find(' ') + 1);
    if (message.starts_with("at ")) {
        record_ = std::atoi(rest.c_str());
        module_ = rest.substr(rest.find(' ') + 1);
    } else if (message.starts_with("stop ")) {
        stopped_for_ = rest;
    } else if (message.starts_with("cold ")) {
        handlers_.on_notice(fmt::format("{} starts cold, since {}", successor_, rest));
    } else if (message.starts_with("ready ")) {
        record_.reset();
        if (--unanswered_ == 0) handlers_.on_ready(std::atoi(rest.c_str()), pid_);
    }
}

void Standby::on_exit() {
    readable_.reset();
    if (pid_ == 0) return;  // it has become a rank
    const std::string why = std::exchange(stopped_for_, "");
    // The kernel may have killed it for lack of memory, and so only one that has given up is replaced.
    if (!record_ || why.empty()) {
        dismiss(why.empty()
                    ? "its waiting interpreter has died" + (record_ ? " while importing " + module_ : "")
                    : why);
        return handlers_.on_notice("a rank will restart cold, since " + *dismissed_for_);
    }
    handlers_.on_notice(fmt::format(
        "--warm-restart leaves {} and the later imports for the restart, since {}", module_, why));
    kill_set_aside(pid_);
    limit_ = *std::exchange(record_, std::nullopt);
    spawn();
}

void Standby::dismiss(const std::string& why) {
    readable_.reset();
    kill_set_aside(std::exchange(pid_, 0));
    if (!dismissed_for_) dismissed_for_ = why;
}

std::string Standby::why_unfit(const PythonStart& next) const {
    if (dismissed_for_) return *dismissed_for_;
    if (size_of(log_) == 0)
        return "its Python did not load rankrun's sitecustomize; -E, -I and -S prevent that";
    if (pid_ == 0 || unanswered_ > 0) return "its waiting interpreter has not finished the imports";
    const Program& program = like_.program;
    if (next.program.command() != program.command() || next.program.path() != program.path() ||
        next.program.folder() != program.folder())
        return "its command differs now";
    // Libraries size and pin their threads as they are loaded, and the memory that is in use would not move.
    const placement::RankPlan& plan = like_.plan;
    const bool pins_threads = std::ranges::any_of(next.environment.entries(), [](const auto& variable) {
        return os::matches(variable.first, {"OMP_PLACES", "OMP_PROC_BIND", "*_AFFINITY"});
    });
    if (next.plan.bind_cpus != plan.bind_cpus || next.plan.numa != plan.numa ||
        next.plan.cpus.size() != plan.cpus.size() || (pins_threads && next.plan.cpus != plan.cpus))
        return "it moves to other cores";
    std::vector<std::string> changes;
    add_changes(changes, like_.environment, next.environment);
    for (const std::string& change : changes) {
        if (os::matches(change, {"LD_*", "PYTHON*"}))
            return change.substr(0, change.find('=')) + " differs now";
    }
    return "";
}

pid_t Standby::hand_over(std::string name, const PythonStart& next) {
    const SpawnRequest& request = next.request;
    successor_ = std::move(name);
    std::vector<std::string> order{"run", std::to_string(request.group)};
    add_changes(order, blanked(like_.environment), next.environment);
    std::vector<int> descriptors(request.standard.begin(), request.standard.end());
    if (request.extra >= 0) descriptors.push_back(request.extra);
    if (!is_set_aside(pid_)) return 0;
    std::ofstream(fmt::format("/proc/{}/oom_score_adj", pid_)) << score_;
    if (next.plan.bind_cpus && next.plan.cpus != like_.plan.cpus) move_threads(pid_, next.plan.cpus);
    if (!send(order, descriptors)) return 0;
    take_back(pid_);
    dismissed_for_ = "";
    return std::exchange(pid_, 0);
}

}  // namespace rankrun::launcher
