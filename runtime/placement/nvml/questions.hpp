// What can be asked of NVML, and what it answers. These are plain bytes, so that they can travel to a helper
// process that runs the same binary. No question depends on an earlier one, so the helper can be replaced at
// any time. A GPU is named by NVML's number for it.
#pragma once

#include "nvml/api.hpp"

#include <array>
#include <bitset>
#include <chrono>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

namespace rankrun::placement::nvml {

inline constexpr const char* library_name = "libnvidia-ml.so.1";
inline constexpr unsigned most_gpus = 256;

using Text = std::array<char, text_size + 1>;

template <class Item, std::size_t capacity>
struct List {
    std::array<Item, capacity> items;
    unsigned size;

    bool full() const { return size == capacity; }
    void add(const Item& item) { items.at(size++) = item; }
    const Item* begin() const { return items.data(); }
    const Item* end() const { return items.data() + size; }
};

namespace ask {

struct Start {
    struct Answer {
        Result result;
        unsigned gpus;
        Text version;
    };
};

/// Finds the GPU that has this UUID, or that has a MIG instance with it.
struct Number {
    Text uuid;
    using Answer = std::optional<unsigned>;
};

struct Identity {
    unsigned gpu;
    bool with_model;
    struct Answer {
        Result result;
        Text pci, uuid, model;
        bool mig_enabled;
        List<Text, 64> mig;
    };
};

struct NearCpus {
    unsigned gpu;
    using Answer = std::array<unsigned long, 8192 / (8 * sizeof(long))>;  // the kernel's largest NR_CPUS
};

struct Links {
    unsigned gpu;
    struct Answer {
        unsigned version, to_switches;
        List<Text, max_links> peers;  ///< the PCI address at the end of each direct link
    };
};

struct PeerAccess {
    unsigned gpu, peer;
    using Answer = std::optional<bool>;
};

/// A GPU joins its NVLink fabric only after it has been opened, so this waits for that, until the GPU has
/// been open for `patience`.
struct Fabric {
    unsigned gpu;
    std::chrono::milliseconds patience;
    using Answer = std::optional<FabricInfo>;
};

struct Health {
    unsigned gpu;
    struct Answer {
        Result opened, action_result, ecc_result, remap_result;
        unsigned long long action, ecc_errors;
        unsigned remap_failed;
    };
};

struct Subscribe {
    unsigned gpu;
    using Answer = bool;
};

/// Takes the events that have arrived, without waiting.
struct Events {
    struct Happening {
        unsigned gpu;
        std::optional<unsigned long long> xid;
        bool in_one_instance;
    };
    struct Answer {
        List<Happening, 512> events;
        std::bitset<most_gpus> reporting;  ///< the GPUs that would have sent an event on any fault
    };
};

struct Status {
    unsigned gpu;
    struct Answer {
        std::optional<Memory> memory;
        std::optional<unsigned> utilization, temperature;
        unsigned long long throttle_reasons;
    };
};

struct Use {
    unsigned gpu;
    struct Answer {
        std::optional<unsigned> utilization;
        List<ProcessInfo, 1024> processes;
    };
};

}  // namespace ask

using Question =
    std::variant<ask::Start, ask::Number, ask::Identity, ask::NearCpus, ask::Links, ask::PeerAccess,
                 ask::Fabric, ask::Health, ask::Subscribe, ask::Events, ask::Status, ask::Use>;

template <class Value>
std::string to_bytes(const Value& value) {
    static_assert(std::is_trivially_copyable_v<Value>);
    return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class Value>
std::optional<Value> from_bytes(std::string_view bytes) {
    if (bytes.size() != sizeof(Value)) return std::nullopt;
    Value value{};
    std::memcpy(static_cast<void*>(&value), bytes.data(), sizeof value);
    return value;
}

}  // namespace rankrun::placement::nvml
