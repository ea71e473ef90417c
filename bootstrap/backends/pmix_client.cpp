// Implements the PMIx client. It uses only functions that every PMIx from 3.2 to 6 exports, and none of the
// function-like macros in their headers. Those versions share one soname, so a cluster's environment modules
// decide which one is loaded at run time.

#include "backends/pmix_client.hpp"

#include <pmix.h>
#include <unistd.h>

#include <fmt/core.h>
#include <atomic>
#include <csignal>
#include <cstdlib>
#include <deque>
#include <future>
#include <thread>

#include "backends/backends.hpp"

namespace rankrun::bootstrap::pmix {
namespace {

constexpr Duration kFinalizeLimit{3000};  // PMIx itself waits 2 s for the server's answer

struct Probe {
    int rank = 0;
    std::string key;
    pmix_proc_t owner{};
    pmix_value_t* value = nullptr;  // never freed: PMIx versions disagree on who owns it
    std::atomic<bool> answered = false;
    std::atomic<bool> found = false;
};

struct Connection {
    std::atomic<pid_t> holder = 0;  // the process that must finalize; a forked child must not
    std::atomic<bool> given_up = false;
    pmix_proc_t self{};
    int size = 0;
    std::string failure;
    unsigned rounds = 0;
    std::deque<Probe> probes;
};

// The connection is never destroyed, because a callback or an abandoned thread may outlive main().
Connection& connection() {
    static auto* const only = new Connection;
    return *only;
}

void check(pmix_status_t status, std::string_view call) {
    if (status != PMIX_SUCCESS && status != PMIX_OPERATION_SUCCEEDED) {
        throw Error(fmt::format("{} failed: {}", call, PMIx_Error_string(status)));
    }
    // The caller has stopped waiting for this thread, so end its work.
    if (connection().given_up) throw Error("given up");
}

pmix_proc_t process_of(pmix_rank_t rank) {
    pmix_proc_t process = connection().self;
    process.rank = rank;
    return process;
}

struct FreeValue {
    void operator()(pmix_value_t* value) const {
        // The only other values that this file requests are numbers, which own no memory.
        if (value->type == PMIX_BYTE_OBJECT) std::free(value->data.bo.bytes);
        std::free(value);
    }
};

std::unique_ptr<pmix_value_t, FreeValue> get_value(pmix_rank_t rank, const char* key, pmix_data_type_t type) {
    const pmix_proc_t owner = process_of(rank);
    pmix_value_t* raw = nullptr;
    const pmix_status_t status = PMIx_Get(&owner, key, nullptr, 0, &raw);
    std::unique_ptr<pmix_value_t, FreeValue> value(status == PMIX_SUCCESS ? raw : nullptr);
    check(status, "PMIx_Get");
    if (!value || value->type != type)
        throw Error(fmt::format("PMIx has a value of another type for {}", key));
    return value;
}

// Starts a thread with all signals blocked. The progress thread of PMIx_Init inherits that mask.
std::thread start_deaf_thread(std::packaged_task<void()> task) {
    struct Blocked {
        Blocked() {
            sigset_t all;
            sigfillset(&all);
            pthread_sigmask(SIG_BLOCK, &all, &before);
        }
        ~Blocked() { pthread_sigmask(SIG_SETMASK, &before, nullptr); }
        sigset_t before{};
    } const blocked;
    return std::thread(std::move(task));
}

bool run_on_thread(std::function<void()> work, const Wait& wait) {
    std::packaged_task<void()> task(std::move(work));
    auto result = task.get_future();
    struct Worker {
        ~Worker() {
            if (!thread.joinable()) return;
            connection().given_up = true;
            thread.detach();
        }
        std::thread thread;
    } worker{start_deaf_thread(std::move(task))};
    while (result.wait_for(wait.slice()) != std::future_status::ready) {
        if (!wait.goes_on()) return false;
    }
    worker.thread.join();
    result.get();
    return true;
}

// Selects the native security mode if the server offers it. Otherwise a PMIx library built without MUNGE,
// such as conda-forge's, tries every offered mode and prints a warning. PMIx_Init sets this variable itself
// if it is unset.
void prefer_native_security() {
    const char* const offered = std::getenv("PMIX_SECURITY_MODE");
    if (offered != nullptr && std::string_view(offered).find("native") != std::string_view::npos)
        ::setenv("PMIX_MCA_psec", "native", 0);
}

void initialise() {
    Connection& state = connection();
    const pmix_status_t status = PMIx_Init(&state.self, nullptr, 0);
    if (status == PMIX_SUCCESS) state.holder = ::getpid();
    check(status, "PMIx_Init");
    state.size = static_cast<int>(get_value(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32)->data.uint32);
}

void on_probe_answer(pmix_status_t status, pmix_value_t* value, void* data) {
    auto& probe = *static_cast<Probe*>(data);
    probe.value = value;
    probe.found = status == PMIX_SUCCESS;
    probe.answered = true;
}

}  // namespace

Identity attach(const Wait& wait) {
    Connection& state = connection();
    if (state.failure.empty() && state.holder != ::getpid()) {
        constexpr std::string_view kServer = "the PMIx server that the PMIX_* variables name";
        prefer_native_security();
        bool answered = true;
        try {
            answered = run(initialise, wait);
        } catch (const Interrupted&) {
            throw;
        } catch (const Error& error) {
            if (state.given_up) throw;
            // Remember the failure, because a second PMIx_Init after a failed one can wrongly report success.
            state.failure = fmt::format("{} is gone or refuses this process ({})", kServer, error.what());
        }
        if (!answered) {
            throw Timeout(fmt::format("{} did not answer within {}; if they are stale, unset them", kServer,
                                      wait.limit()));
        }
        [[maybe_unused]] static const int registered = std::atexit(detach);
    }
    if (!state.failure.empty()) throw PmixUnusable(state.failure);
    return {static_cast<int>(state.self.rank), state.size};
}

void detach() noexcept {
    pid_t holder = ::getpid();
    if (!connection().holder.compare_exchange_strong(holder, 0)) return;
    try {
        run_on_thread([] { PMIx_Finalize(nullptr, 0); }, Wait(kFinalizeLimit, {}));
    } catch (const std::exception&) {
        // No thread could be started. The server sees the socket close when the process exits.
        connection().given_up = true;
    }
}

bool run(std::function<void()> work, const Wait& wait) {
    if (connection().given_up) {
        throw Error("this process gave up a PMIx call earlier, so it cannot take part in another fence");
    }
    return run_on_thread(std::move(work), wait);
}

unsigned next_round() {
    return connection().rounds++;
}

void publish(const std::string& key, const std::string& value) {
    pmix_value_t boxed{};
    boxed.type = PMIX_BYTE_OBJECT;
    boxed.data.bo = {const_cast<char*>(value.data()), value.size()};  // PMIx_Put copies the bytes
    check(PMIx_Put(PMIX_GLOBAL, key.c_str(), &boxed), "PMIx_Put");
    check(PMIx_Commit(), "PMIx_Commit");
}

void fence(bool collects) {
    pmix_info_t collect{};
    std::string_view(PMIX_COLLECT_DATA).copy(collect.key, PMIX_MAX_KEYLEN);
    collect.value.type = PMIX_BOOL;
    collect.value.data.flag = collects;
    const pmix_proc_t everyone = process_of(PMIX_RANK_WILDCARD);
    check(PMIx_Fence(&everyone, 1, &collect, 1), "PMIx_Fence");
}

std::string fetch(int rank, const std::string& key) {
    const auto value = get_value(static_cast<pmix_rank_t>(rank), key.c_str(), PMIX_BYTE_OBJECT);
    return {value->data.bo.bytes, value->data.bo.size};
}

std::vector<int> ranks_without(const std::string& key, const Wait& wait) {
    Connection& state = connection();
    const std::size_t first = state.probes.size();
    for (int rank = 0; rank < state.size; ++rank) {
        if (rank == static_cast<int>(state.self.rank)) continue;
        Probe& probe = state.probes.emplace_back();
        probe.rank = rank;
        probe.key = key;
        probe.owner = process_of(static_cast<pmix_rank_t>(rank));
        if (PMIx_Get_nb(&probe.owner, probe.key.c_str(), nullptr, 0, on_probe_answer, &probe) !=
            PMIX_SUCCESS) {
            probe.answered = true;
        }
    }
    std::vector<int> missing;
    for (std::size_t i = first; i < state.probes.size(); ++i) {
        const Probe& probe = state.probes[i];
        while (!probe.answered && wait.goes_on()) wait.pause();
        if (!probe.found) missing.push_back(probe.rank);
    }
    return missing;
}

}  // namespace rankrun::bootstrap::pmix
