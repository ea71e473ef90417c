#include "ranks/tasks/messages.hpp"

#include <bit>

#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

// Passes the placement library's values, which have no fields(), to a wire::Encoder or a wire::Decoder. Each
// structured binding stops compiling if its struct gains a member.
template <class Io>
struct PlacementIo {
    Io& io;

    void operator()(auto&... values) { (one(values), ...); }

    void one(auto& plain) { io(plain); }
    void one(double& number) {
        auto bits = std::bit_cast<std::uint64_t>(number);
        io(bits);
        number = std::bit_cast<double>(bits);
    }
    void one(placement::IdSet& set) {
        std::vector<unsigned long> mask = set.mask();
        io(mask);
        set = placement::IdSet::from_mask(std::move(mask));
    }
    template <class First, class Second>
    void one(std::pair<First, Second>& pair) {
        (*this)(pair.first, pair.second);
    }
    template <class Item>
    void one(std::vector<Item>& items) {
        auto count = static_cast<std::uint32_t>(items.size());
        io(count);
        items.resize(count);
        for (Item& item : items) one(item);
    }
    template <class Key, class Value>
    void one(std::map<Key, Value>& map) {
        std::vector<std::pair<Key, Value>> items(map.begin(), map.end());
        one(items);
        map = {items.begin(), items.end()};
    }

    void one(placement::Core& core) {
        auto& [cpus, numa, package, kind, l1, l2, l3] = core;
        (*this)(cpus, numa, package, kind, l1, l2, l3);
    }
    void one(placement::Locality& locality) {
        auto& [cpus, numa, package, bridges] = locality;
        (*this)(cpus, numa, package, bridges);
    }
    void one(placement::Gpu& gpu) {
        auto& [index, pci, uuid, model, near, mig_enabled, mig, fault, fabric, unopened] = gpu;
        auto& [state, clique] = fabric;
        (*this)(index, pci, uuid, model, near, mig_enabled, mig, fault, state, clique, unopened);
    }
    void one(placement::Nic& nic) {
        auto& [name, pci, near, active, ethernet, gbit] = nic;
        (*this)(name, pci, near, active, ethernet, gbit);
    }
    void one(placement::GpuLink& link) {
        auto& [nvlink, peer_access] = link;
        (*this)(nvlink, peer_access);
    }
    void one(placement::Machine& machine) {
        auto& [cores, numa, has_policy, gpus_known, problem, gpus, links, nics, vendor, distances] = machine;
        (*this)(cores, numa, has_policy, gpus_known, problem, gpus, links, nics, vendor, distances);
    }
    void one(placement::GpuFault& fault) {
        auto& [gpu, reason, lost] = fault;
        (*this)(gpu, reason, lost);
    }
    void one(placement::HealthChange& change) {
        auto& [gpu, healthy, reason, drains, clears] = change;
        (*this)(gpu, healthy, reason, drains, clears);
    }
    void one(placement::HealthNote& note) {
        auto& [gpu, text] = note;
        (*this)(gpu, text);
    }
    void one(Placer::Findings& findings) {
        auto& [machine, faults, granted] = findings;
        (*this)(machine, faults, granted);
    }
    void one(Placer::Health& health) {
        auto& [changes, notes, machine, faults] = health;
        (*this)(changes, notes, machine, faults);
    }
};

std::string encode_placement(auto& value) {
    wire::Encoder encoder;
    PlacementIo<wire::Encoder>{encoder}(value);
    return encoder.take();
}

template <class Value>
Value decode_placement(std::string_view bytes) {
    Value value;
    wire::Decoder decoder(bytes);
    PlacementIo<wire::Decoder>{decoder}(value);
    return value;
}

}  // namespace

std::vector<Setting> settings_of(const os::Environment& environment) {
    std::vector<Setting> settings;
    for (const auto& [name, value] : environment.entries()) settings.push_back({name, value});
    return settings;
}

void apply_settings(const std::vector<Setting>& settings, os::Environment& environment) {
    for (const auto& [name, value] : settings) {
        if (value) {
            environment.set(name, *value);
        } else {
            environment.erase(name);
        }
    }
}

os::Environment environment_of(const std::vector<Setting>& settings) {
    os::Environment environment;
    apply_settings(settings, environment);
    return environment;
}

std::string encode_findings(Placer::Findings findings) {
    return encode_placement(findings);
}

Placer::Findings decode_findings(std::string_view bytes) {
    return decode_placement<Placer::Findings>(bytes);
}

std::string encode_health(Placer::Health health) {
    return encode_placement(health);
}

Placer::Health decode_health(std::string_view bytes) {
    return decode_placement<Placer::Health>(bytes);
}

}  // namespace rankrun::launcher
