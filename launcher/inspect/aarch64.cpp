#include "inspect/aarch64.hpp"

#ifdef __aarch64__
#include <ucontext.h>
#include <csignal>
#include <cstring>

namespace rankrun::launcher::aarch64 {
namespace {

template <class T>
std::optional<T> value_in(std::string_view bytes, std::size_t offset = 0) {
    if (offset > bytes.size() || bytes.size() - offset < sizeof(T)) return std::nullopt;
    T value;
    std::memcpy(&value, bytes.data() + offset, sizeof value);
    return value;
}

template <class T>
std::optional<T> value_at(pid_t pid, std::uint64_t address) {
    return value_in<T>(read_memory(pid, address, sizeof(T)));
}

// Returns the target of the call at `address`, 0 if that is in a register, or nothing if there is no call.
std::optional<std::uint64_t> target_of_call(pid_t pid, std::uint64_t address) {
    constexpr std::uint32_t kBl = 0x94000000, kBlMask = 0xfc000000, kBlr = 0xd63f0000, kBlrMask = 0xfffffc1f;
    if (address % 4 != 0) return std::nullopt;
    const std::uint32_t instruction = value_at<std::uint32_t>(pid, address).value_or(0);
    if ((instruction & kBlrMask) == kBlr) return 0;
    if ((instruction & kBlMask) != kBl) return std::nullopt;
    // The low 26 bits are a signed distance, counted in instructions.
    const std::int64_t distance = static_cast<std::int32_t>(instruction << 6) >> 6;
    return address + static_cast<std::uint64_t>(distance * 4);
}

// Follows the records from `address` for as long as they lead up the copied stack and return behind calls.
std::vector<FrameRecord> chain_from(pid_t pid, const Snapshot& snapshot, std::uint64_t address) {
    std::vector<FrameRecord> chain;
    while (true) {
        const auto saved = value_in<std::array<std::uint64_t, 2>>(snapshot.stack, address - snapshot.sp);
        if (!saved) return chain;
        const std::uint64_t next = (*saved)[0], return_address = without_signature((*saved)[1]);
        if (next != 0 && next <= address) return chain;
        const std::optional<std::uint64_t> callee = target_of_call(pid, return_address - 4);
        if (!callee) return chain;
        chain.push_back({address, return_address, *callee});
        address = next;
    }
}

}  // namespace

// The signature takes the same bits in every process, so this process can remove another's.
std::uint64_t without_signature(std::uint64_t address) {
    // "hint 7" is XPACLRI, which works on x30. Processors without pointer authentication ignore it.
    asm("mov x30, %0\n\thint 7\n\tmov %0, x30" : "+r"(address) : : "x30");
    return address;
}

std::optional<Snapshot> interrupted_by_signal(pid_t pid, std::uint64_t pc, std::uint64_t sp) {
    constexpr std::uint64_t kSigreturn = 0xd4000001'd2801168;  // mov x8, #SYS_rt_sigreturn; svc #0
    if (value_at<std::uint64_t>(pid, pc) != kSigreturn) return std::nullopt;
    const std::optional<ucontext_t> context = value_at<ucontext_t>(pid, sp + sizeof(siginfo_t));
    if (!context) return std::nullopt;
    const mcontext_t& saved = context->uc_mcontext;
    Snapshot interrupted{saved.pc, saved.sp, {std::begin(saved.regs), std::end(saved.regs)}};
    interrupted.registers.push_back(saved.sp);
    return interrupted;
}

std::vector<FrameRecord> find_frame_records(pid_t pid, const Snapshot& snapshot) {
    for (std::size_t offset = 0; offset < snapshot.stack.size(); offset += sizeof(std::uint64_t)) {
        std::vector<FrameRecord> chain = chain_from(pid, snapshot, snapshot.sp + offset);
        if (chain.size() > 1) return chain;  // a single record may be a coincidence
    }
    return {};
}

}  // namespace rankrun::launcher::aarch64

#else

namespace rankrun::launcher::aarch64 {

std::uint64_t without_signature(std::uint64_t address) {
    return address;
}

std::optional<Snapshot> interrupted_by_signal(pid_t /*pid*/, std::uint64_t /*pc*/, std::uint64_t /*sp*/) {
    return std::nullopt;
}

std::vector<FrameRecord> find_frame_records(pid_t /*pid*/, const Snapshot& /*snapshot*/) {
    return {};
}

}  // namespace rankrun::launcher::aarch64

#endif
