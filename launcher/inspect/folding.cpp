#include "inspect/folding.hpp"

#include <cxxabi.h>
#include <fmt/core.h>
#include <algorithm>
#include <memory>
#include <set>

#include "job/wording.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {
namespace {

bool is_of_mpi(const Frame& frame) {
    return os::matches(frame.function, {"MPI_*", "PMPI_*", "MPIX_*"}) ||
           os::matches(frame.module, {"libmpi.*", "libmpi_*", "libmpich*", "libmpifort*", "libopen-pal*"});
}

// With GPUs, PyTorch runs the backward pass in other threads, and the main thread waits for those.
bool waits_for_gpu(const Frame& frame) {
    return os::matches(frame.function, {"nccl*", "c10d::ProcessGroupNCCL*", "cu*Synchronize", "cu*Query",
                                        "cuLaunch*", "cudaLaunch*", "cuMemcpy*", "cudaMemcpy*",
                                        "hip*Synchronize", "torch::autograd::ReadyQueue::pop"}) ||
           os::matches(frame.module,
                       {"libnccl*", "librccl*", "libnvshmem*", "libcuda.*", "libcudart*", "libamdhip*"});
}

bool is_for_waiting(const Frame& frame) {
    return is_of_mpi(frame) || waits_for_gpu(frame) ||
           os::matches(frame.function, {"PMIx_*", "PMI_*", "PMI2_*", "ucp_*", "ucxx::*", "gloo::*", "c10d::*",
                                        "rankrun::Communicator::*"}) ||
           os::matches(frame.module, {"libpmix*", "libpmi.*", "libpmi2*", "libucp.*", "libuct.*", "libucc.*",
                                      "libfabric*", "libgloo*"});
}

bool is_numeric(const Frame& frame) {
    return os::matches(frame.module, {"libtorch_*", "_multiarray*", "libmkl*", "libblas*", "libopenblas*",
                                      "liblapack*", "libscipy*", "libcublas*", "libcudnn*"});
}

bool is_a_poll(const Frame& frame) {
    return os::matches(frame.function, {"MPI_Test*", "MPI_I*probe", "mpi_test*", "ucp_worker_progress",
                                        "cu*Query", "ncclCommGetAsyncError"});
}

bool is_the_systems(const Frame& frame) {
    return os::matches(frame.module, {"libc.*", "libc-*", "libm.*", "libpthread*", "libstdc++*", "libc++*",
                                      "libgcc_s*", "libgomp*", "libomp*", "ld-*", "vdso"}) ||
           os::matches(frame.function, {"std::*", "__gnu_cxx::*"});
}

bool is_pythons(const Frame& frame) {
    return os::matches(frame.module, {"python*", "libpython*"});
}

// Reduces a frame to a library's entry point, under the name that its callers use. The position inside the
// library is dropped, because it is of no use to them.
Frame as_entry(Frame frame) {
    for (const std::string_view prefix : {"__GI_", "__libc_", "___", "__", "_IO_"}) {
        if (frame.function.starts_with(prefix)) frame.function.erase(0, prefix.size());
    }
    // The C library's entry points jump to these, and so leave no frame of their own.
    if (frame.function.starts_with("new_sem_wait")) frame.function = "sem_wait";
    if (frame.function == "pthread_clockjoin_ex") frame.function = "pthread_join";
    if (frame.function.starts_with("PMPI")) frame.function.erase(0, 1);
    return {.function = frame.function.empty() ? frame.module : frame.function, .module = frame.module};
}

std::uint64_t fingerprint_of(Stack::const_iterator frame, Stack::const_iterator end) {
    std::uint64_t hash = 0;
    for (; frame != end; ++frame) hash = mixed(mixed(hash, frame->offset), frame->content);
    return hash;
}

Folded fold_python(Stack frames, Folded native) {
    const auto is_torchs = [](const Frame& frame) {
        return frame.file.find("torch/distributed/") != std::string::npos;
    };
    // Below a thread's start, a forked worker still has the frames of its parent.
    frames.erase(std::ranges::find_if(frames.begin() + 1, frames.end(),
                                      [](const Frame& frame) {
                                          return os::matches(frame.function,
                                                             {"_bootstrap", "_bootstrap_inner"}) &&
                                                 is_library_code(frame);
                                      }),
                 frames.end());
    const auto callers = std::find_if_not(frames.begin(), frames.end(), is_torchs);
    const bool in_collective = native.frames.empty() || native.wait != Wait::nothing ||
                               (!native.awaits_gil && frames[0].file.ends_with("distributed_c10d.py"));
    if (callers != frames.begin() && in_collective) {
        auto entry = callers - 1;
        // Skip torch's logging decorators.
        while (entry != frames.begin() && entry->function == "wrapper") --entry;
        *(callers - 1) = {.function = entry->function};
        frames.erase(frames.begin(), callers - 1);
        if (native.wait == Wait::nothing) native.wait = Wait::ranks;
    } else if (native.awaits_gil) {
        frames.insert(frames.begin(), {.function = kWaitingForGil});
    } else if (!native.frames.empty() && !is_pythons(native.frames[0])) {
        frames.insert(frames.begin(), native.frames[0]);
    }
    native.frames = std::move(frames);
    return native;
}

// Offsets are not compared. A frame without a name is known only by its address, and the address of the
// innermost frame changes all the time.
bool same_function(const Frame& a, const Frame& b) {
    return a.function == b.function && a.module == b.module && (!a.module.empty() || a.file == b.file);
}

std::size_t shared_callers(const Stack& a, const Stack& b) {
    return static_cast<std::size_t>(
        std::mismatch(a.rbegin(), a.rend(), b.rbegin(), b.rend(), same_function).first - a.rbegin());
}

// Narrows `place` to the frames that it shares with `sample`. Returns whether the two differ.
bool narrow(Stack& place, const Stack& sample) {
    const std::size_t shared = shared_callers(place, sample);
    bool differ = shared < std::max(place.size(), sample.size());
    if (shared == 0) return differ;  // the unwinder failed on this sample
    place.erase(place.begin(), place.end() - static_cast<std::ptrdiff_t>(shared));
    auto other = sample.rbegin();
    for (auto frame = place.rbegin(); frame != place.rend(); ++frame, ++other) {
        const bool by_address = frame->function.empty() && frame + 1 != place.rend();
        if (frame->line == other->line && (!by_address || frame->offset == other->offset)) continue;
        differ = true;
        frame->line = 0;
        frame->offset = 0;
    }
    return differ;
}

// Counts the chains of the program's own functions. Calls into the system's libraries do not count.
int count_paths(const std::vector<Folded>& samples) {
    std::set<std::string> paths;
    for (const Folded& sample : samples) {
        std::string path;
        for (const Frame& frame : sample.frames) {
            if (!is_the_systems(frame)) path += frame.function + ' ';
        }
        paths.insert(std::move(path));
    }
    return static_cast<int>(paths.size());
}

}  // namespace

std::string plain_name(const std::string& symbol) {
    const std::string linked = symbol.substr(0, symbol.find_first_of(".@", 1));
    const std::unique_ptr<char, void (*)(void*)> demangled(
        linked.starts_with("_Z") ? abi::__cxa_demangle(linked.c_str(), nullptr, nullptr, nullptr) : nullptr,
        std::free);
    if (!demangled) return linked;

    std::string name;
    int depth = 0;
    for (std::string_view rest = demangled.get(); !rest.empty(); rest.remove_prefix(1)) {
        const char next = rest[0];
        if (depth == 0 && name.ends_with("operator")) {  // brackets here are part of the operator's name
            const std::size_t size =
                rest.starts_with("()") ? 2
                                       : std::max<std::size_t>(rest.find_first_not_of("<>=!+-*/%&|^~[],"), 1);
            name += rest.substr(0, size);
            rest.remove_prefix(std::min(size, rest.size()) - 1);
        } else if (next == '<' || next == '(' || next == '[') {
            ++depth;
        } else if (next == '>' || next == ')' || next == ']') {
            --depth;
        } else if (depth == 0 && next == ' ' && rest.starts_with(" const")) {
            rest.remove_prefix(5);
        } else if (depth == 0 && next == ' ') {
            if (rest.size() > 3) name.clear();  // the text so far was the return type
        } else if (depth == 0 && (next != ':' || !(name.empty() || name.ends_with("::")))) {
            name += next;
        }
    }
    return name;
}

void drop_start_up(Stack& frames) {
    const auto main = std::find_if(frames.rbegin(), frames.rend(), [](const Frame& frame) {
        return os::matches(frame.function, {"main", "__libc_start_*", "start_thread"});
    });
    if (main == frames.rend()) return;
    frames.erase(main.base(), frames.end());
    while (frames.size() > 1 && is_the_systems(frames.back())) frames.pop_back();
}

bool is_condition_wait(const Folded& sample) {
    return os::matches(sample.system_call,
                       {"pthread_cond_*", "std::condition_variable::*", "std::__condvar::*"});
}

Folded fold_native(Stack frames) {
    drop_start_up(frames);
    Folded folded;
    const auto own = std::find_if_not(frames.begin(), frames.end(), is_the_systems);
    if (own != frames.begin()) folded.system_call = as_entry(own[-1]).function;
    folded.is_numeric = own != frames.end() && is_numeric(*own);
    folded.awaits_gil =
        own != frames.end() && is_pythons(*own) && folded.system_call.starts_with("pthread_cond_");
    // A library may call back into Python, and that code does not wait.
    const auto innermost_python = std::make_reverse_iterator(std::ranges::find_if(frames, is_pythons));
    auto library = std::find_if(innermost_python, frames.rend(), is_for_waiting);
    // PyTorch's wait for the future of a collective has no name that shows from outside.
    if (library == frames.rend() && own != frames.end() && own->module.starts_with("libtorch_") &&
        is_condition_wait(folded))
        library = std::make_reverse_iterator(own + 1);
    if (library != frames.rend()) {
        const bool for_gpu = !is_of_mpi(*library) && std::any_of(library, frames.rend(), waits_for_gpu);
        folded.wait = for_gpu ? Wait::gpu : Wait::ranks;
    }
    const auto callers = library != frames.rend() ? library.base() : own;
    folded.fingerprint = fingerprint_of(callers, frames.end());
    if (callers != frames.begin()) {
        frames.erase(frames.begin(), callers - 1);
        frames[0] = as_entry(frames[0]);
    }
    // Without py-spy, the interpreter's frames show only that this is Python, and the frames that it calls
    // through show no more. Replace them with a single "python" frame.
    const auto interpreter = std::ranges::find_if(frames, is_pythons);
    if (interpreter != frames.end()) {
        frames.erase(interpreter == frames.begin() ? interpreter : frames.begin() + 1, frames.end());
        frames.push_back({.function = "python", .module = "python"});
    }
    folded.frames = std::move(frames);
    return folded;
}

Whereabouts whereabouts_of(const std::vector<Folded>& samples) {
    if (samples.empty()) return {};
    // A polling loop counts as one wait, whichever part of the loop each sample caught.
    const auto poll = std::ranges::find_if(samples, [&](const Folded& polling) {
        return is_a_poll(polling.frames[0]) && std::ranges::all_of(samples, [&](const Folded& other) {
                   return shared_callers(polling.frames, other.frames) + 1 >= polling.frames.size();
               });
    });
    if (poll != samples.end()) return {.frames = poll->frames, .waits = true, .polls = true, .paths = 1};
    Whereabouts where{.frames = samples[0].frames, .waits = true, .paths = count_paths(samples)};
    for (const Folded& sample : samples) {
        where.waits &= sample.wait != Wait::nothing;
        where.moving |= narrow(where.frames, sample.frames);
    }
    return where;
}

Whereabouts fold(const std::vector<Stack>& native, const std::vector<Stack>& python) {
    std::vector<Folded> samples;
    for (const Stack& stack : native) {
        if (!stack.empty()) samples.push_back(fold_native(stack));
    }
    std::vector<Stack> scripts;
    std::copy_if(python.begin(), python.end(), std::back_inserter(scripts),
                 [](const Stack& stack) { return !stack.empty(); });
    if (samples.empty()) samples.resize(std::min<std::size_t>(scripts.size(), 1));
    while (samples.size() < scripts.size()) samples.push_back(samples.back());
    for (std::size_t i = 0; i < samples.size() && !scripts.empty(); ++i)
        samples[i] = fold_python(scripts[std::min(i, scripts.size() - 1)], samples[i]);
    return whereabouts_of(samples);
}

bool is_library_code(const Frame& frame) {
    if (!frame.module.empty())
        return is_pythons(frame) || frame.module.find(".so") != std::string::npos || is_the_systems(frame);
    return frame.file.empty() || frame.file.starts_with("<frozen") ||
           frame.file.find("/lib/python") != std::string::npos ||
           frame.file.find("/lib64/python") != std::string::npos;
}

std::string frame_text(const Frame& frame, bool innermost) {
    constexpr std::size_t kLongest = 120;
    std::string text = frame.function;
    if (text.empty())
        text = innermost || frame.offset == 0 ? frame.module
                                              : fmt::format("{}+{:#x}", frame.module, frame.offset);
    const std::string file = frame.file.substr(frame.file.rfind('/') + 1);
    if (!file.empty()) text += frame.line > 0 ? fmt::format(" ({}:{})", file, frame.line) : " (" + file + ')';
    return shortened(printable(text), kLongest);
}

std::vector<std::string> frame_texts(const Stack& frames) {
    std::vector<std::string> texts;
    for (const Frame& frame : frames) texts.push_back(frame_text(frame, texts.empty()));
    return texts;
}

}  // namespace rankrun::launcher
