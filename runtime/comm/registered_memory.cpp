// Implements RegisteredMemory. The ranks exchange packed remote keys when they register, and each key is
// unpacked on first use.

#include <fmt/core.h>
#include <cstring>

#include "communicator_state.hpp"
#include "transfer.hpp"
#include "wire/codec.hpp"

namespace rankrun {
namespace {

struct RegionOffer {
    std::uint64_t address = 0;
    std::uint64_t size = 0;
    std::string key;
    void fields(auto& io) { io(address, size, key); }
};

// Before version 1.16, UCX passes the local buffer of a put or get to memcpy even if it is device memory.
comm::Staged::When when_to_stage() {
    unsigned major = 0, minor = 0, release = 0;
    ucp_get_version(&major, &minor, &release);
    return major == 1 && minor < 16 ? comm::Staged::When::on_device : comm::Staged::When::ucx_needs_it;
}

}  // namespace

class RegisteredMemory::State final : public comm::HandleOwner {
public:
    State(comm::Session& owner, std::shared_ptr<comm::Gpu> gpu, Buffer memory,
          std::chrono::milliseconds timeout)
        : HandleOwner(owner), gpu_(std::move(gpu)), memory_(memory), timeout_(timeout) {
        if (memory.empty()) return;
        ucp_mem_map_params_t params{};
        params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH;
        params.address = memory.data();
        params.length = memory.size();
        comm::check_ucx(ucp_mem_map(owner.context(), &params, &handle_), "cannot register memory");
    }
    ~State() override { release_handles(); }

    std::string offer() const {
        RegionOffer own{reinterpret_cast<std::uintptr_t>(memory_.data()), memory_.size(), ""};
        if (handle_ != nullptr) {
            void* key = nullptr;
            std::size_t size = 0;
            comm::check_ucx(ucp_rkey_pack(session().context(), handle_, &key, &size),
                            "cannot pack a remote key");
            own.key.assign(static_cast<const char*>(key), size);
            ucp_rkey_buffer_release(key);
        }
        return wire::encode(own);
    }

    void add_peer(std::string_view offer) {
        RegionOffer theirs;
        wire::Decoder{offer}(theirs);  // any remaining bytes are padding
        regions_.push_back({theirs.address, theirs.size, std::move(theirs.key)});
    }

    std::size_t size(int peer) const {
        session().check_rank(peer);
        return regions_[peer].size;
    }

    void put(int peer, std::size_t offset, ConstBuffer data, TimeLimit limit) {
        if (!needs_ucx(peer, offset, data.size())) {
            if (!data.empty())
                comm::copy_bytes(gpu_.get(), memory_.data() + offset, data.data(), data.size());
            return;
        }
        comm::Deadline deadline(limit.value_or(timeout_), "put");
        const comm::Staged staged(gpu_.get(), data, when_to_stage());
        const Region& region = reach(peer, deadline);
        complete(ucp_put_nbx(region.endpoint, staged.load().data(), data.size(), region.address + offset,
                             region.key, &kPlain),
                 peer, deadline);
        regions_[peer].unflushed = true;
        session().links()[peer].counters.bytes_put += data.size();
    }

    void get(int peer, std::size_t offset, Buffer data, TimeLimit limit) {
        if (!needs_ucx(peer, offset, data.size())) {
            if (!data.empty())
                comm::copy_bytes(gpu_.get(), data.data(), memory_.data() + offset, data.size());
            return;
        }
        comm::Deadline deadline(limit.value_or(timeout_), "get");
        const comm::Staged staged(gpu_.get(), data, when_to_stage());
        const Region& region = reach(peer, deadline);
        complete(ucp_get_nbx(region.endpoint, staged.bytes().data(), data.size(), region.address + offset,
                             region.key, &kPlain),
                 peer, deadline);
        staged.store();
        session().links()[peer].counters.bytes_got += data.size();
    }

    void flush(TimeLimit limit) {
        session().check();
        comm::Deadline deadline(limit.value_or(timeout_), "flush");
        for (int peer = 0; peer < session().roster().size(); ++peer) {
            if (!std::exchange(regions_[peer].unflushed, false)) continue;
            complete(ucp_ep_flush_nbx(reach(peer, deadline).endpoint, &kPlain), peer, deadline);
        }
    }

private:
    static constexpr ucp_request_param_t kPlain{};

    struct Region {
        std::uint64_t address = 0;
        std::size_t size = 0;
        std::string packed_key;
        ucp_ep_h endpoint = nullptr;  // the endpoint that `key` was unpacked for
        ucp_rkey_h key = nullptr;
        bool unflushed = false;
    };

    // Validates the arguments, and returns whether the access needs UCX: it is not empty, and `peer` is
    // another rank.
    bool needs_ucx(int peer, std::size_t offset, std::size_t bytes) const {
        session().check();
        if (offset > size(peer) || bytes > size(peer) - offset) {
            throw InvalidArgument(
                fmt::format("{} bytes at offset {} are outside the {} that rank {} registered", bytes, offset,
                            size(peer), peer));
        }
        return bytes > 0 && peer != session().roster().rank;
    }

    const Region& reach(int peer, comm::Deadline& deadline) {
        Region& region = regions_[peer];
        comm::Links& links = session().links();
        ucp_ep_h endpoint = links.endpoint(peer);
        if (endpoint != nullptr && endpoint != region.endpoint) {
            if (region.key != nullptr) ucp_rkey_destroy(region.key);
            const ucs_status_t status = ucp_ep_rkey_unpack(endpoint, region.packed_key.data(), &region.key);
            if (status != UCS_OK) {
                links.fail(peer, std::string("cannot unpack its remote key: ") + ucs_status_string(status));
                region.key = nullptr;
                endpoint = nullptr;
            }
            region.endpoint = endpoint;
        }
        if (endpoint == nullptr) comm::throw_for_failed_link(session(), peer, deadline);
        return region;
    }

    void complete(ucs_status_ptr_t request, int peer, comm::Deadline& deadline) const {
        comm::Transfer transfer(session());
        transfer.adopt(request, peer);
        transfer.wait(deadline);
    }

    void release_handles() noexcept override {
        for (Region& region : regions_) {
            if (region.key != nullptr) ucp_rkey_destroy(std::exchange(region.key, nullptr));
        }
        if (handle_ != nullptr) ucp_mem_unmap(session().context(), std::exchange(handle_, nullptr));
    }

    std::shared_ptr<comm::Gpu> gpu_;
    Buffer memory_;
    std::chrono::milliseconds timeout_;
    ucp_mem_h handle_ = nullptr;
    std::vector<Region> regions_;
};

RegisteredMemory Communicator::register_memory(Buffer memory, TimeLimit limit) {
    const State& self = state();
    if (self.gpu && !self.gpu->ucx_moves_memory() && !memory.empty() &&
        comm::cuda::is_device_memory(memory.data())) {
        throw CudaError("cannot register device memory: this UCX has no CUDA support; register host memory");
    }
    auto registered =
        std::make_unique<RegisteredMemory::State>(self.live_session(), self.gpu, memory, self.timeout);
    std::string offer = registered->offer();
    offer.resize(allreduce(offer.size(), Reduce::max, limit));
    std::string offers(offer.size() * size(), '\0');
    allgather(offer, offers, limit);
    for (std::size_t at = 0; at < offers.size(); at += offer.size()) {
        registered->add_peer(std::string_view(offers).substr(at, offer.size()));
    }
    return RegisteredMemory(std::move(registered));
}

RegisteredMemory::RegisteredMemory(std::unique_ptr<State> state) : state_(std::move(state)) {}
RegisteredMemory::RegisteredMemory(RegisteredMemory&&) noexcept = default;
RegisteredMemory& RegisteredMemory::operator=(RegisteredMemory&&) noexcept = default;
RegisteredMemory::~RegisteredMemory() = default;

RegisteredMemory::State& RegisteredMemory::state() const {
    if (!state_) throw InvalidArgument("the registered memory was moved from");
    return *state_;
}

std::size_t RegisteredMemory::size(int peer) const {
    return state().size(peer);
}

void RegisteredMemory::put(int peer, std::size_t offset, ConstBuffer data, TimeLimit limit) {
    state().put(peer, offset, data, limit);
}

void RegisteredMemory::get(int peer, std::size_t offset, Buffer data, TimeLimit limit) {
    state().get(peer, offset, data, limit);
}

void RegisteredMemory::flush(TimeLimit limit) {
    state().flush(limit);
}

}  // namespace rankrun
