#include "ranks/torch_store.hpp"

#include <fcntl.h>
#include <array>

#include "io/limits.hpp"
#include "job/exit_codes.hpp"
#include "os/sockets.hpp"
#include "os/system_error.hpp"
#include "ranks/spawn.hpp"

namespace rankrun::launcher {
namespace {

// The ranks may need the store while they save after a signal. A Python without PyTorch has no use for it.
constexpr const char* kStoreServer = R"(# rankrun's server for the store of torch.distributed
import os, signal, sys, threading
for name in ("INT", "TERM", "HUP", "QUIT", "USR1", "USR2"):
    signal.signal(getattr(signal, "SIG" + name), signal.SIG_IGN)
report = os.dup(1)
os.dup2(2, 1)
threading.Thread(target=lambda: (os.read(0, 1), os._exit(0))).start()
sys.path[:] = [folder for folder in sys.path if folder]
backend = {"use_libuv": False} if os.environ.get("USE_LIBUV") == "0" else {}
try:
    from torch.distributed import TCPStore
    store = TCPStore(os.environ["MASTER_ADDR"], int(os.environ["MASTER_PORT"]), 1, True, **backend)
except ImportError:
    pass
except Exception as error:
    os.write(report, str(error).partition("\n")[0].encode()[:1000])
)";

}  // namespace

TorchStore::TorchStore(EventLoop& loop, const std::string& python, const os::Environment& environment,
                       WarmPool* pool) {
    // Otherwise the ranks would join the store of whichever job has the port.
    const auto port = static_cast<std::uint16_t>(environment.number("MASTER_PORT").value_or(0));
    try {
        os::listen_tcp({"", port});
    } catch (const os::SystemError&) {
        throw os::SystemError(
            "cannot use MASTER_PORT " + std::to_string(port) + " for the store of torch.distributed",
            EADDRINUSE);
    }
    os::UniqueFd input, output;
    std::tie(input, lifeline_) = make_pipe();
    std::tie(errors_, output) = make_watched_pipe();
    const os::UniqueFd nothing(::open("/dev/null", O_WRONLY | O_CLOEXEC));
    os::Environment own = environment;
    own.set("MASTER_ADDR", "localhost");
    const Program program({python, "-c", kStoreServer}, own);
    const SpawnRequest request{.standard = {input.get(), output.get(), nothing.get()},
                               .ignored = kWarningSignals};
    if (pool == nullptr || pool->start(WarmPool::kStore, program, own, {}, request) == 0)
        Spawn(program, own, request).finish();
    readable_.emplace(loop, errors_.get(), Watch::For::reading, [this] { read_error(); });
    readable_->start();
}

void TorchStore::read_error() {
    std::array<char, 1024> text{};
    readable_->stop();
    const bool has_reason = ::read(errors_.get(), text.data(), text.size() - 1) > 0;
    throw Error(std::string("cannot serve the store of torch.distributed: ") +
                (has_reason ? text.data() : "its Python has ended"));
}

}  // namespace rankrun::launcher
