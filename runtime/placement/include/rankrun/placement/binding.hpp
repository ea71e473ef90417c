// Applying a rank's binding to the calling thread, and reading it back.
#pragma once

#include <rankrun/placement/plan.hpp>

#include <string>
#include <vector>

namespace rankrun::placement {

/// Plain data, so that a child can send it through a pipe. Each member is 0, an errno, or `differs`.
struct BindResult {
    static constexpr int differs = -1;  ///< the kernel accepted the binding, but reads back another
    int cpu = 0;
    int memory = 0;

    bool ok() const noexcept { return cpu == 0 && memory == 0; }
};

class Binding {
public:
    Binding() = default;  ///< binds nothing
    explicit Binding(const RankPlan& rank);

    /// Async-signal-safe, and writes only to its own stack and errno: fit for a vfork child.
    BindResult apply() const noexcept;

    /// What was refused and why, in one line with no prefix; empty if nothing was.
    std::string explain(const BindResult& result) const;

private:
    IdSet cpus_, numa_;
    MemoryPolicy memory_ = MemoryPolicy::inherit;
};

/// What the calling thread really has.
struct CurrentBinding {
    IdSet cpus;
    std::string memory_policy;  ///< default, preferred, bind, interleave or local; empty if unknown
    IdSet numa;                 ///< the policy's nodes
};
CurrentBinding current_binding();

}  // namespace rankrun::placement
