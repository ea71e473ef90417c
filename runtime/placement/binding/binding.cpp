#include <rankrun/placement/binding.hpp>

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

namespace rankrun::placement {
namespace {

constexpr size_t bits_per_word = 8 * sizeof(unsigned long);
constexpr size_t mask_bits = 16384;  // twice the kernel's largest NR_CPUS
using KernelMask = std::array<unsigned long, mask_bits / bits_per_word>;

bool read_affinity(KernelMask& mask) noexcept {
    return syscall(SYS_sched_getaffinity, 0, sizeof mask, mask.data()) >= 0;
}

bool read_memory_policy(int& mode, KernelMask& mask) noexcept {
    const bool known = syscall(SYS_get_mempolicy, &mode, mask.data(), mask_bits, nullptr, 0UL) == 0;
    mode &= ~MPOL_MODE_FLAGS;
    return known;
}

bool same_mask(const KernelMask& actual, const IdSet& wanted) noexcept {
    for (size_t i = 0; i < actual.size(); ++i) {
        if (actual[i] != (i < wanted.mask().size() ? wanted.mask()[i] : 0)) return false;
    }
    return true;
}

int set_cpus(const IdSet& cpus) noexcept {
    const std::vector<unsigned long>& mask = cpus.mask();
    if (syscall(SYS_sched_setaffinity, 0, mask.size() * sizeof mask[0], mask.data()) != 0) return errno;
    // Read the mask back, because the kernel silently drops the CPUs that a cgroup forbids.
    KernelMask actual{};
    return read_affinity(actual) && !same_mask(actual, cpus) ? BindResult::differs : 0;
}

int set_memory(int mode, const IdSet& nodes) noexcept {
    const std::vector<unsigned long>& mask = nodes.mask();
    // Add 1 to the length, because set_mempolicy reads one bit fewer than its maxnode argument.
    if (syscall(SYS_set_mempolicy, mode, mask.data(), mask.size() * bits_per_word + 1) != 0) return errno;
    KernelMask actual{};
    int actual_mode = 0;
    const bool known = read_memory_policy(actual_mode, actual);
    return known && (actual_mode != mode || !same_mask(actual, nodes)) ? BindResult::differs : 0;
}

std::string refusal(int code) {
    return code == BindResult::differs ? "the kernel applied only a part of it" : std::strerror(code);
}

const char* policy_name(int mode) {
    constexpr int preferred_many = 5, weighted_interleave = 6;  // missing from older kernel headers
    switch (mode) {
        case MPOL_DEFAULT: return "default";
        case MPOL_PREFERRED:
        case preferred_many: return "preferred";
        case MPOL_BIND: return "bind";
        case MPOL_INTERLEAVE:
        case weighted_interleave: return "interleave";
        case MPOL_LOCAL: return "local";
        default: return "";
    }
}

}  // namespace

Binding::Binding(const RankPlan& rank)
    : cpus_(rank.bind_cpus ? rank.cpus : IdSet{}), numa_(rank.numa), memory_(rank.memory) {}

BindResult Binding::apply() const noexcept {
    BindResult result;
    if (!cpus_.empty()) result.cpu = set_cpus(cpus_);
    if (memory_ != MemoryPolicy::inherit) {
        result.memory = set_memory(memory_ == MemoryPolicy::bind ? MPOL_BIND : MPOL_PREFERRED, numa_);
    }
    return result;
}

std::string Binding::explain(const BindResult& result) const {
    std::string text;
    if (result.cpu != 0) {
        text = "cannot bind to CPUs " + cpus_.text() + " (sched_setaffinity: " + refusal(result.cpu) +
               "); check the cpuset, or leave cpu out of --bind-to";
    }
    if (result.memory != 0) {
        if (!text.empty()) text += "; and ";
        text += "cannot bind memory to NUMA node " + numa_.text() +
                " (set_mempolicy: " + refusal(result.memory) + "); " +
                (result.memory == EPERM ? "give the container CAP_SYS_NICE, or " : "") + "use --bind-to cpu";
    }
    return text;
}

CurrentBinding current_binding() {
    CurrentBinding current;
    if (KernelMask cpus{}; read_affinity(cpus)) current.cpus = IdSet::from_mask({cpus.begin(), cpus.end()});
    int mode = 0;
    if (KernelMask nodes{}; read_memory_policy(mode, nodes)) {
        current.memory_policy = policy_name(mode);
        current.numa = IdSet::from_mask({nodes.begin(), nodes.end()});
    }
    return current;
}

}  // namespace rankrun::placement
