#include "inspect/libdw.hpp"

#ifdef RANKRUN_HAS_LIBDW
#include <dlfcn.h>
#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <algorithm>
#include <cstring>
#include <map>
#include <memory>
#include <optional>
#include <tuple>
#include <utility>

#include "inspect/aarch64.hpp"
#include "inspect/folding.hpp"

namespace rankrun::launcher {
namespace {

void* libdw() {
    static void* const handle = ::dlopen("libdw.so.1", RTLD_NOW | RTLD_LOCAL);
    return handle;
}

#define DW(name)                                                                                   \
    [] {                                                                                           \
        static const auto function = reinterpret_cast<decltype(&::name)>(::dlsym(libdw(), #name)); \
        return function;                                                                           \
    }()

// Returns a register's value in a frame, or 0. elfutils has had this call since 0.188.
Dwarf_Word register_in(Dwfl_Frame* frame, unsigned number) {
    static const auto read =
        reinterpret_cast<int (*)(Dwfl_Frame*, unsigned, Dwarf_Word*)>(::dlsym(libdw(), "dwfl_frame_reg"));
    Dwarf_Word value = 0;
    return read != nullptr && read(frame, number, &value) == 0 ? value : 0;
}

template <class T>
using Malloced = std::unique_ptr<T, decltype([](T* memory) { std::free(memory); })>;

// Finds the function at an address. libdw would search all of a library's symbols for each address, and those
// of PyTorch number a hundred thousand.
class Symbols {
public:
    Symbols(Dwfl_Module* module, Dwarf_Addr start) {
        const auto symbol_at = DW(dwfl_module_getsym_info);
        for (int index = DW(dwfl_module_getsymtab)(module) - 1; index > 0; --index) {
            GElf_Sym symbol{};
            GElf_Addr address = 0;
            if (symbol_at(module, index, &symbol, &address, nullptr, nullptr, nullptr) != nullptr &&
                symbol.st_size > 0 && symbol.st_shndx != SHN_UNDEF && GELF_ST_TYPE(symbol.st_info) != STT_TLS)
                entries_.push_back(
                    {address - start, symbol.st_size, GELF_ST_BIND(symbol.st_info) != STB_LOCAL, index});
        }
        // Of several names for one function, an exported one comes last, and is found.
        std::stable_sort(entries_.begin(), entries_.end(), [](const Entry& a, const Entry& b) {
            return a.offset != b.offset ? a.offset < b.offset : a.is_exported < b.is_exported;
        });
    }

    std::string name_at(Dwfl_Module* module, Dwarf_Addr offset) const {
        const auto next = std::ranges::upper_bound(entries_, offset, {}, &Entry::offset);
        if (next == entries_.begin() || offset - next[-1].offset >= next[-1].size) return "";
        GElf_Sym symbol{};
        GElf_Addr address = 0;
        const char* const name =
            DW(dwfl_module_getsym_info)(module, next[-1].index, &symbol, &address, nullptr, nullptr, nullptr);
        return name != nullptr ? plain_name(name) : "";
    }

private:
    struct Entry {
        Dwarf_Addr offset = 0, size = 0;
        bool is_exported = false;
        int index = 0;
    };
    std::vector<Entry> entries_;
};

// Most ranks run the same files, and are at the same addresses in them.
struct KnownPlaces {
    std::map<std::string, Symbols> symbols;
    std::map<std::tuple<std::string, Dwarf_Addr, bool>, Stack> frames;  // by file, offset and wants_lines
};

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
        if (snapshot.pc == 0) return stack_;
        resume_at_ = Snapshot{snapshot.pc, snapshot.sp, snapshot.registers};
        frames_found_ = 0;
        while (resume_at_ && stack_.size() < kDeepest) {
            start_ = *std::exchange(resume_at_, std::nullopt);
            DW(dwfl_getthread_frames)(session_.get(), pid_, take_frame, this);
        }
        if (snapshot.registers.empty() && frames_found_ == 1) add_callers_from_frame_records();
        return stack_;
    }

private:
    static constexpr std::size_t kDeepest = 512;

    // Addresses beyond the copied stack, as with Fortran's large stack arrays, are read from the live
    // process. They belong to outer frames, which seldom change.
    static bool read_word(Dwfl* /*session*/, Dwarf_Addr address, Dwarf_Word* word, void* context) {
        const auto& self = *static_cast<ProcessUnwinder*>(context);
        const Snapshot& copy = *self.snapshot_;
        const bool copied = address >= copy.sp && address - copy.sp < copy.stack.size();
        const std::string bytes = copied ? copy.stack.substr(address - copy.sp, sizeof *word)
                                         : read_memory(self.pid_, address, sizeof *word);
        std::memcpy(word, bytes.data(), bytes.size());
        // libdw reads only saved registers, and of those it follows only addresses.
        *word = aarch64::without_signature(*word);
        return bytes.size() == sizeof *word;
    }

    static bool set_registers(Dwfl_Thread* thread, void* context) {
        Snapshot& copy = static_cast<ProcessUnwinder*>(context)->start_;
        for (std::uint64_t& value : copy.registers) value = aarch64::without_signature(value);
        DW(dwfl_thread_state_register_pc)(thread, copy.pc);
        if (copy.registers.empty())
            return DW(dwfl_thread_state_registers)(thread, kStackPointerRegister, 1, &copy.sp);
        return DW(dwfl_thread_state_registers)(thread, 0, static_cast<unsigned>(copy.registers.size()),
                                               copy.registers.data());
    }

    static int take_frame(Dwfl_Frame* state, void* context) {
        auto& self = *static_cast<ProcessUnwinder*>(context);
        Dwarf_Addr pc = 0;
        bool exact = false;  // if false, pc is a return address, which points just after the call
        if (!DW(dwfl_frame_pc)(state, &pc, &exact)) return DWARF_CB_ABORT;
        const Dwarf_Word sp = register_in(state, kStackPointerRegister);
        self.add_locals(std::exchange(self.inner_sp_, sp), sp);
        ++self.frames_found_;
        self.resume_at_ = aarch64::interrupted_by_signal(self.pid_, pc, sp);
        if (self.resume_at_) return DWARF_CB_ABORT;
        Stack frames = self.frames_at(exact ? pc : pc - 1);
        frames[0].is_interrupted = exact;
        self.stack_.insert(self.stack_.end(), frames.begin(), frames.end());
        for (const unsigned number : kCalleeSavedRegisters)
            self.stack_.back().content = mixed(self.stack_.back().content, register_in(state, number));
        return self.stack_.size() < kDeepest ? DWARF_CB_OK : DWARF_CB_ABORT;
    }

    void add_callers_from_frame_records() {
        const std::vector<aarch64::FrameRecord> records = aarch64::find_frame_records(pid_, *snapshot_);
        if (records.empty()) return;
        // No return address leads into the function that saved the first record, but the call to it names it.
        if (records[0].callee != 0) {
            const Frame caller = frames_at(records[0].callee).back();
            if (!caller.function.empty())
                stack_.push_back({.function = caller.function, .module = caller.module, .file = caller.file});
        }
        Dwarf_Word inner = snapshot_->sp;
        for (const aarch64::FrameRecord& record : records) {
            if (stack_.size() >= kDeepest) return;
            add_locals(std::exchange(inner, record.address), record.address);
            const Stack frames = frames_at(record.return_address - 1);
            stack_.insert(stack_.end(), frames.begin(), frames.end());
        }
    }

    // Adds the bytes of the latest frame to its hash.
    void add_locals(Dwarf_Word from, Dwarf_Word to) {
        const std::string_view copy = snapshot_->stack;
        if (stack_.empty() || from < snapshot_->sp || to < from || to - snapshot_->sp > copy.size()) return;
        stack_.back().content =
            mixed(stack_.back().content,
                  std::hash<std::string_view>()(copy.substr(from - snapshot_->sp, to - from)));
    }

    Stack frames_at(Dwarf_Addr address) {
        Dwfl_Module* const module = DW(dwfl_addrmodule)(session_.get(), address);
        if (module == nullptr) return {{.function = "generated code", .module = "?"}};
        Dwarf_Addr start = 0;
        const std::string path = text_or_none(
            DW(dwfl_module_info)(module, nullptr, &start, nullptr, nullptr, nullptr, nullptr, nullptr));
        Stack& frames = known_.frames[{path, address - start, snapshot_->wants_lines}];
        if (!frames.empty()) return frames;

        const std::size_t name = path.rfind('/') + 1;
        Frame frame{
            .module = path.starts_with("[vdso") ? "vdso" : path.substr(name, path.find(" (deleted)") - name),
            .offset = address - start};
        frame.function =
            known_.symbols.try_emplace(path, module, start).first->second.name_at(module, frame.offset);
        if (!snapshot_->wants_lines) return frames = {std::move(frame)};
        if (Dwfl_Line* const line = DW(dwfl_module_getsrc)(module, address))
            frame.file =
                text_or_none(DW(dwfl_lineinfo)(line, nullptr, &frame.line, nullptr, nullptr, nullptr));
        return frames = with_inlined(module, address, std::move(frame));
    }

    pid_t pid_;
    KnownPlaces& known_;
    std::unique_ptr<Dwfl, void (*)(Dwfl*)> session_{nullptr, DW(dwfl_end)};
    const Snapshot* snapshot_ = nullptr;
    Snapshot start_;                     // the registers that libdw starts from
    std::optional<Snapshot> resume_at_;  // those that it must start from next, to get past a signal handler
    int frames_found_ = 0;               // not counting inlined functions
    Dwarf_Word inner_sp_ = 0;
    Stack stack_;
};

}  // namespace

std::string why_no_unwinder() {
    return libdw() != nullptr ? "" : "libdw.so.1 is missing; install elfutils";
}

std::vector<std::vector<Stack>> unwind_with_libdw(const std::vector<Sampled>& processes) {
    KnownPlaces known;
    std::vector<std::vector<Stack>> all;
    std::optional<ProcessUnwinder> unwinder;
    for (std::size_t i = 0; i < processes.size(); ++i) {
        if (i == 0 || processes[i].pid != processes[i - 1].pid) unwinder.emplace(processes[i].pid, known);
        std::vector<Stack>& stacks = all.emplace_back();
        for (const Snapshot& snapshot : processes[i].snapshots) stacks.push_back(unwinder->unwind(snapshot));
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
