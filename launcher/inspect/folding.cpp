#include "inspect/folding.hpp"

#include <cxxabi.h>
#include <fmt/core.h>
#include <algorithm>
#include <memory>

#include "job/wording.hpp"
#include "os/environment.hpp"

namespace rankrun::launcher {
namespace {

struct Folded {
    Stack frames;
    bool waits = false;
};

bool is_for_waiting(const Frame& frame) {
    return os::matches(frame.function, {"MPI_*", "PMPI_*", "MPIX_*", "PMIx_*", "PMI_*", "PMI2_*", "ucp_*",
                                        "ucxx::*", "nccl*", "gloo::*", "c10d::*", "cuda*Synchronize",
                                        "cuda*Query", "cudaMemcpy*", "rankrun::Communicator::*"}) ||
           os::matches(frame.module,
                       {"libmpi.*", "libmpi_*", "libmpich*", "libmpifort*", "libopen-pal*", "libpmix*",
                        "libpmi.*", "libpmi2*", "libucp.*", "libuct.*", "libucc.*", "libfabric*", "libnccl*",
                        "libnvshmem*", "libgloo*", "libcuda.*", "libcudart*"});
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
    for (const std::string_view prefix : {"__GI_", "__libc_", "__", "_IO_"}) {
        if (frame.function.starts_with(prefix)) frame.function.erase(0, prefix.size());
    }
    if (frame.function.starts_with("PMPI")) frame.function.erase(0, 1);
    return {.function = frame.function.empty() ? frame.module : frame.function, .module = frame.module};
}

void drop_start_up(Stack& frames) {
    const auto main = std::find_if(frames.rbegin(), frames.rend(), [](const Frame& frame) {
        return os::matches(frame.function, {"main", "__libc_start_*"});
    });
    if (main == frames.rend()) return;
    frames.erase(main.base(), frames.end());
    while (frames.size() > 1 && is_the_systems(frames.back())) frames.pop_back();
}

Folded fold_native(Stack frames) {
    drop_start_up(frames);
    const auto library = std::find_if(frames.rbegin(), frames.rend(), is_for_waiting);
    const bool waits = library != frames.rend();
    const auto callers =
        waits ? library.base() : std::find_if_not(frames.begin(), frames.end(), is_the_systems);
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
    return {std::move(frames), waits};
}

Folded fold_python(Stack frames, const Folded& native) {
    const auto is_torchs = [](const Frame& frame) {
        return frame.file.find("torch/distributed/") != std::string::npos;
    };
    auto callers = std::find_if_not(frames.begin(), frames.end(), is_torchs);
    if (callers != frames.begin()) {
        auto entry = callers - 1;
        // Skip torch's logging decorators.
        while (entry != frames.begin() && entry->function == "wrapper") --entry;
        *(callers - 1) = {.function = entry->function};
        frames.erase(frames.begin(), callers - 1);
        return {std::move(frames), true};
    }
    if (!native.frames.empty() && !is_pythons(native.frames[0]))
        frames.insert(frames.begin(), native.frames[0]);
    return {std::move(frames), native.waits};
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

StackGroup place_of(const std::vector<Folded>& samples) {
    // A polling loop counts as one wait, whichever part of the loop each sample caught.
    const auto poll = std::ranges::find_if(samples, [&](const Folded& polling) {
        return is_a_poll(polling.frames[0]) && std::ranges::all_of(samples, [&](const Folded& other) {
                   return shared_callers(polling.frames, other.frames) + 1 >= polling.frames.size();
               });
    });
    Stack place = (poll != samples.end() ? *poll : samples[0]).frames;
    StackGroup group{.waits = poll != samples.end()};
    if (poll == samples.end()) {
        group.waits = std::ranges::all_of(samples, [](const Folded& sample) { return sample.waits; });
        for (const Folded& sample : samples) {
            const std::size_t shared = shared_callers(place, sample.frames);
            group.moving |= shared < std::max(place.size(), sample.frames.size());
            if (shared == 0) continue;  // the unwinder failed on this sample
            place.erase(place.begin(), place.end() - static_cast<std::ptrdiff_t>(shared));
            auto other = sample.frames.rbegin();
            for (auto frame = place.rbegin(); frame != place.rend(); ++frame, ++other) {
                const bool by_address = frame->function.empty() && frame + 1 != place.rend();
                if (frame->line == other->line && (!by_address || frame->offset == other->offset)) continue;
                group.moving = true;
                frame->line = 0;
                frame->offset = 0;
            }
        }
    }
    for (const Frame& frame : place) group.frames.push_back(frame_text(frame, group.frames.empty()));
    return group;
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

StackGroup fold(const std::vector<Stack>& native, const std::vector<Stack>& python) {
    std::vector<Folded> samples;
    for (const Stack& stack : native) {
        if (!stack.empty()) samples.push_back(fold_native(stack));
    }
    std::vector<Stack> scripts;
    std::copy_if(python.begin(), python.end(), std::back_inserter(scripts),
                 [](const Stack& stack) { return !stack.empty(); });
    samples.resize(std::max(samples.size(), scripts.size()));
    for (std::size_t i = 0; i < samples.size() && !scripts.empty(); ++i)
        samples[i] = fold_python(scripts[std::min(i, scripts.size() - 1)], samples[i]);
    return samples.empty() ? StackGroup() : place_of(samples);
}

}  // namespace rankrun::launcher
