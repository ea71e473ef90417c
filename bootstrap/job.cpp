// Implements the public Backend on top of any Transport. The values that a rank has put are sent with its
// share of the next round, so get() only reads local memory.

#include <fmt/core.h>
#include <map>
#include <utility>

#include "transport.hpp"
#include "wire/codec.hpp"

namespace rankrun::bootstrap {
namespace {

struct Entry {
    std::string key, value;
    void fields(auto& io) { io(key, value); }
};

struct Share {
    bool barrier = false;
    std::string value;
    std::vector<Entry> entries;
    void fields(auto& io) { io(barrier, value, entries); }
};

std::string to_text(std::span<const std::byte> bytes) {
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

Bytes to_bytes(const std::string& text) {
    const auto bytes = std::as_bytes(std::span(text));
    return {bytes.begin(), bytes.end()};
}

std::string printable(std::string_view key) {
    std::string text;
    for (const unsigned char letter : key.substr(0, 80)) {
        if (letter >= ' ' && letter <= '~') {
            text += static_cast<char>(letter);
        } else {
            text += fmt::format("\\x{:02x}", letter);
        }
    }
    return text;
}

class Job final : public Backend {
public:
    Job(std::string name, std::unique_ptr<Transport> transport, Options options)
        : name_(std::move(name)),
          transport_(std::move(transport)),
          options_(std::move(options)),
          self_(transport_->identity()) {}

    std::string_view name() const override { return name_; }
    int rank() const override { return self_.rank; }
    int size() const override { return self_.size; }

    void put(std::string_view key, std::span<const std::byte> value) override {
        unsent_size_ = size_with(key.size() + value.size());
        unsent_.push_back({std::string(key), to_text(value)});
        known_[{self_.rank, std::string(key)}] = unsent_.back().value;
    }

    Bytes get(int owner, std::string_view key, std::optional<Duration> /*timeout*/) override {
        if (owner < 0 || owner >= self_.size) {
            throw Error(fmt::format("there is no {} {} in a job of {}", options_.member, owner, self_.size));
        }
        const auto found = known_.find({owner, std::string(key)});
        if (found == known_.end()) {
            throw Error(fmt::format("{} {} had not put '{}' before the last barrier or allgather",
                                    options_.member, owner, printable(key)));
        }
        return to_bytes(found->second);
    }

    std::vector<Bytes> allgather(std::span<const std::byte> value, std::optional<Duration> timeout) override {
        size_with(value.size());
        return round({false, to_text(value), {}}, timeout);
    }

    void barrier(std::optional<Duration> timeout) override { round({true, {}, {}}, timeout); }

private:
    // Returns the size that the next share would have with `bytes` more. Throws if they exceed kShareLimit.
    std::size_t size_with(std::size_t bytes) const {
        constexpr std::size_t kCounts = 2 * sizeof(std::uint32_t);
        if (unsent_size_ + bytes > kShareLimit) {
            throw Error(
                fmt::format("{} bytes are over the {} MiB that a {} may publish from one barrier to "
                            "the next; send large data over the job's own network",
                            unsent_size_ + bytes, kShareLimit >> 20, options_.member));
        }
        return unsent_size_ + bytes + kCounts;
    }

    std::vector<Bytes> round(Share mine, std::optional<Duration> timeout) {
        if (broken_) throw Error("an earlier barrier or allgather failed, so this job is out of step");
        broken_ = true;
        mine.entries = std::exchange(unsent_, {});
        unsent_size_ = 0;
        const Wait wait(timeout.value_or(options_.timeout), options_.interrupted);
        const auto shares = transport_->exchange(wire::encode(mine), wait);
        if (std::ssize(shares) != self_.size) throw ProtocolError("a round has the wrong number of values");

        std::vector<Bytes> values;
        for (int owner = 0; owner < self_.size; ++owner) {
            auto share = wire::decode<Share>(shares[owner]);
            if (share.barrier != mine.barrier) {
                throw Error(fmt::format("{0} {1} called barrier() where {0} {2} called allgather()",
                                        options_.member, mine.barrier ? self_.rank : owner,
                                        mine.barrier ? owner : self_.rank));
            }
            for (Entry& entry : share.entries) known_[{owner, std::move(entry.key)}] = std::move(entry.value);
            values.push_back(to_bytes(share.value));
        }
        broken_ = false;
        return values;
    }

    std::string name_;
    std::unique_ptr<Transport> transport_;
    Options options_;
    Identity self_;
    std::map<std::pair<int, std::string>, std::string> known_;
    std::vector<Entry> unsent_;
    std::size_t unsent_size_ = 0;
    bool broken_ = false;
};

}  // namespace

std::unique_ptr<Backend> make_backend(std::string name, std::unique_ptr<Transport> transport,
                                      const Options& options) {
    return std::make_unique<Job>(std::move(name), std::move(transport), options);
}

}  // namespace rankrun::bootstrap
