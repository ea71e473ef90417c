// Applies a rank's CPU and memory binding to the calling thread, and reads a binding back.
#pragma once

#include <rankrun/placement/plan.hpp>

#include <string>
#include <vector>

namespace rankrun::placement {

/// The result of Binding::apply(). Each member is 0 for success, an errno, or `differs`. It is plain data, so
/// that a child process can send it through a pipe.
struct BindResult {
    static constexpr int differs = -1;  ///< the kernel accepted the binding, but reports a different one
    int cpu = 0;
    int memory = 0;

    bool ok() const noexcept { return cpu == 0 && memory == 0; }
};

class Binding {
public:
    Binding() = default;  ///< binds nothing
    explicit Binding(const RankPlan& rank);

    /// Binds the calling thread. It is async-signal-safe and writes only to its own stack and errno, so a
    /// vfork child may call it.
    BindResult apply() const noexcept;

    /// Returns one line, without a prefix, that says which binding was refused and why. Empty if none was.
    std::string explain(const BindResult& result) const;

private:
    IdSet cpus_, numa_;
    MemoryPolicy memory_ = MemoryPolicy::inherit;
};

/// The actual binding of the calling thread.
struct CurrentBinding {
    IdSet cpus;
    std::string memory_policy;  ///< default, preferred, bind, interleave or local; empty if unknown
    IdSet numa;                 ///< the NUMA nodes of the memory policy
};
CurrentBinding current_binding();

}  // namespace rankrun::placement
