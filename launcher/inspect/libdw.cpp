#include "inspect/libdw.hpp"

#ifdef RANKRUN_HAS_LIBDW
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <cstring>
#include <map>
#include <memory>
#include <utility>

#include "inspect/folding.hpp"

namespace rankrun::launcher {
namespace {

void* libdw() {
    static void* const handle = ::dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
    return handle;
}

#define DW(name) reinterpret_cast<decltype(&::name)>(::dlsym(libdw(), #name))

template <class T>
using Malloced = std::unique_ptr<T, decltype([](T* memory) { std::free(memory); })>;

// Caches frames by module and offset. Most ranks are at the same addresses, and a symbol search is slow.
using KnownPlaces = std::map<std::pair<std::string, Dwarf_Addr>, Stack>;

// Opens a module through /proc, because the process may be in a container, and its program may have been
// rebuilt since it started.
int open_module(Dwfl_Module* module, void** pid, const char* name, Dwarf_Addr base, char** path, Elf** elf) {
    const std::string process = fmt::format("/proc/{}", *static_cast<const pid_t*>(*pid));
    std::string program(PATH_MAX, '\0');
    program.resize(static_cast<std::size_t>(
        std::max<ssize_t>(::readlink((process + "/exe").c_str(), program.data(), program.size()), 0)));
    const std::string file = program == name ? process + "/exe" : process + "/root" + name;
    const int fd = name[0] == '/' && !std::string_view(name).starts_with("/dev/")
                       ? ::open(file.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)
                       : -1;
    if (fd < 0) return DW(dwfl_linux_proc_find_elf)(module, pid, name, base, path, elf);
    *path = ::strdup(name);
    return fd;
}

Dwarf_Word number_of(Dwarf_Die* die, unsigned name) {
    Dwarf_Attribute attribute{};
    Dwarf_Word value = 0;
    DW(dwarf_formudata)(DW(dwarf_attr)(die, name, &attribute), &value);
    return value;
}

std::string text_or_none(const char* text) {
    return text != nullptr ? text : "";
}

std::string inlined_name(Dwarf_Die* die) {
    Dwarf_Attribute attribute{};
    const char* const linked =
        DW(dwarf_formstring)(DW(dwarf_attr_integrate)(die, DW_AT_linkage_name, &attribute));
    return plain_name(text_or_none(linked != nullptr ? linked : DW(dwarf_diename)(die)));
}

// Returns the functions that were inlined at `address`, innermost first, followed by `frame`, which is the
// function that contains the address.
Stack with_inlined(Dwfl_Module* module, Dwarf_Addr address, Frame frame) {
    Stack frames;
    Dwarf_Addr bias = 0;
    Dwarf_Die* const unit = DW(dwfl_module_addrdie)(module, address, &bias);
    Dwarf_Die* found = nullptr;
    Dwarf_Files* files = nullptr;
    if (unit != nullptr && DW(dwarf_getsrcfiles)(unit, &files, nullptr) == 0 &&
        DW(dwarf_getscopes)(unit, address - bias, &found) > 0) {
        const Malloced<Dwarf_Die> innermost(std::exchange(found, nullptr));
        const int count = DW(dwarf_getscopes_die)(innermost.get(), &found);
        const Malloced<Dwarf_Die> scopes(found);
        for (Dwarf_Die* scope = found; scope < found + std::max(count, 0); ++scope) {
            if (DW(dwarf_tag)(scope) != DW_TAG_inlined_subroutine) continue;
            frames.push_back(frame);
            frames.back().function = inlined_name(scope);
            frame.file =
                text_or_none(DW(dwarf_filesrc)(files, number_of(scope, DW_AT_call_file), nullptr, nullptr));
            frame.line = static_cast<int>(number_of(scope, DW_AT_call_line));
        }
    }
    frames.push_back(std::move(frame));
    return frames;
}

class ProcessUnwinder {
public:
    ProcessUnwinder(pid_t pid, KnownPlaces& known) : pid_(pid), known_(known) {
        static const Dwfl_Callbacks files{.find_elf = open_module,
                                          .find_debuginfo = DW(dwfl_standard_find_debuginfo)};
        static const Dwfl_Thread_Callbacks thread{
            .next_thread = [](Dwfl*, void*, void**) { return pid_t{0}; },
            .get_thread = [](Dwfl*, pid_t, void* self,
                             void** context) { return (*context = self) != nullptr; },
            .memory_read = read_word,
            .set_initial_registers = set_registers};
        session_.reset(DW(dwfl_begin)(&files));
        DW(dwfl_linux_proc_report)(session_.get(), pid);
        DW(dwfl_report_end)(session_.get(), nullptr, nullptr);
        const auto tell_pid = [](Dwfl_Module*, void** slot, const char*, Dwarf_Addr, void* value) {
            *slot = value;
            return int{DWARF_CB_OK};
        };
        DW(dwfl_getmodules)(session_.get(), tell_pid, &pid_, 0);
        DW(dwfl_attach_state)(session_.get(), nullptr, pid, &thread, this);
    }

    Stack unwind(const Snapshot& snapshot) {
        snapshot_ = &snapshot;
        stack_.clear();
        if (snapshot.pc != 0) DW(dwfl_getthread_frames)(session_.get(), pid_, take_frame, this);
        return stack_;
    }

private:
    // Addresses beyond the copied stack, as with Fortran's large stack arrays, are read from the live
    // process. They belong to outer frames, which seldom change.
    static bool read_word(Dwfl* /*session*/, Dwarf_Addr address, Dwarf_Word* word, void* context) {
        const auto& self = *static_cast<ProcessUnwinder*>(context);
        const Snapshot& copy = *self.snapshot_;
        const bool copied = address >= copy.sp && address - copy.sp < copy.stack.size();
        const std::string bytes = copied ? copy.stack.substr(address - copy.sp, sizeof *word)
                                         : read_memory(self.pid_, address, sizeof *word);
        std::memcpy(word, bytes.data(), bytes.size());
        return bytes.size() == sizeof *word;
    }

    static bool set_registers(Dwfl_Thread* thread, void* context) {
        const Snapshot& copy = *static_cast<ProcessUnwinder*>(context)->snapshot_;
        DW(dwfl_thread_state_register_pc)(thread, copy.pc);
        if (copy.registers.empty())
            return DW(dwfl_thread_state_registers)(thread, kStackPointerRegister, 1, &copy.sp);
        return DW(dwfl_thread_state_registers)(thread, 0, static_cast<unsigned>(copy.registers.size()),
                                               copy.registers.data());
    }

    static int take_frame(Dwfl_Frame* state, void* context) {
        constexpr std::size_t kDeepest = 512;
        auto& self = *static_cast<ProcessUnwinder*>(context);
        Dwarf_Addr pc = 0;
        bool exact = false;  // if false, pc is a return address, which points just after the call
        if (!DW(dwfl_frame_pc)(state, &pc, &exact)) return DWARF_CB_ABORT;
        const Stack frames = self.frames_at(exact ? pc : pc - 1);
        self.stack_.insert(self.stack_.end(), frames.begin(), frames.end());
        return self.stack_.size() < kDeepest ? DWARF_CB_OK : DWARF_CB_ABORT;
    }

    Stack frames_at(Dwarf_Addr address) {
        Dwfl_Module* const module = DW(dwfl_addrmodule)(session_.get(), address);
        if (module == nullptr) return {{.function = "generated code", .module = "?"}};
        Dwarf_Addr start = 0;
        const std::string path = text_or_none(
            DW(dwfl_module_info)(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr));
        Stack& frames = known_[{path, address - start}];
        if (!frames.empty()) return frames;

        const std::size_t name = path.rfind('/') + 1;
        Frame frame{
            .module = path.starts_with("[vdso") ? "vdso" : path.substr(name, path.find(" (deleted)") - name),
            .offset = address - start};
        GElf_Off into = 0;
        GElf_Sym symbol{};
        const char* const function =
            DW(dwfl_module_addrinfo)(module, address, &into, &symbol, nullptr, nullptr, nullptr);
        if (function != nullptr && into < symbol.st_size) frame.function = plain_name(function);
        if (Dwfl_Line* const line = DW(dwfl_module_getsrc)(module, address))
            frame.file =
                text_or_none(DW(dwfl_lineinfo)(line, nullptr, &frame.line, nullptr, nullptr, nullptr));
        return frames = with_inlined(module, address, std::move(frame));
    }

    pid_t pid_;
    KnownPlaces& known_;
    std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_{nullptr, DW(dwfl_end)};
    const Snapshot* snapshot_ = nullptr;
    Stack stack_;
};

}  // namespace

std::string why_no_unwinder() {
    return libdw() != nullptr ? "" : "libdw.so.1 is missing; install elfutils";
}

std::vector<std::vector<Stack>> unwind_with_libdw(const std::vector<Sampled>& processes) {
    KnownPlaces known;
    std::vector<std::vector<Stack>> all;
    for (const Sampled& process : processes) {
        ProcessUnwinder unwinder(process.pid, known);
        std::vector<Stack>& stacks = all.emplace_back();
        for (const Snapshot& snapshot : process.snapshots) stacks.push_back(unwinder.unwind(snapshot));
    }
    return all;
}

}  // namespace rankrun::launcher

#else

namespace rankrun::launcher {

std::string why_no_unwinder() {
    return "rankrun was built without elfutils; install libdw-dev, and build it again";
}

std::vector<std::vector<Stack>> unwind_with_libdw(const std::vector<Sampled>& /*processes*/) {
    return {};
}

}  // namespace rankrun::launcher

#endif
