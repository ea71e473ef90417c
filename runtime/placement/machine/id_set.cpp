#include <rankrun/placement/error.hpp>
#include <rankrun/placement/id_set.hpp>

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>

namespace rankrun::placement {
namespace {

constexpr size_t word_bits = std::numeric_limits<unsigned long>::digits;
// Far above any kernel's limit. It keeps a typo from allocating gigabytes.
constexpr int largest_id = 1 << 20;

}  // namespace

IdSet::IdSet(std::initializer_list<int> ids) {
    for (int id : ids) insert(id);
}

IdSet IdSet::parse(std::string_view list) {
    const char* at = list.data();
    const char* const end = at + list.size();
    const auto expect = [&](bool holds) {
        if (!holds) throw PlacementError("'" + std::string(list) + "' is not a list such as 0-3,8");
    };
    const auto number = [&] {
        int value = -1;
        at = std::from_chars(at, end, value).ptr;
        expect(value >= 0 && value <= largest_id);
        return value;
    };
    IdSet set;
    while (at != end) {
        if (!set.empty()) expect(*at++ == ',');
        const int first = number();
        int last = first;
        if (at != end && *at == '-') {
            ++at;
            last = number();
            expect(first <= last);
        }
        for (int id = first; id <= last; ++id) set.insert(id);
    }
    return set;
}

IdSet IdSet::from_mask(std::vector<unsigned long> mask) {
    while (!mask.empty() && mask.back() == 0) mask.pop_back();
    IdSet set;
    set.words_ = std::move(mask);
    return set;
}

void IdSet::insert(int id) {
    if (id < 0 || id > largest_id)
        throw PlacementError(std::to_string(id) + " is no CPU or NUMA node number");
    if (id / word_bits >= words_.size()) words_.resize(id / word_bits + 1);
    words_[id / word_bits] |= 1UL << (id % word_bits);
}

bool IdSet::contains(int id) const {
    return id >= 0 && id / word_bits < words_.size() && (words_[id / word_bits] >> (id % word_bits) & 1);
}

int IdSet::size() const {
    int count = 0;
    for (unsigned long word : words_) count += std::popcount(word);
    return count;
}

bool IdSet::intersects(const IdSet& other) const {
    for (size_t i = 0; i < words_.size() && i < other.words_.size(); ++i) {
        if (words_[i] & other.words_[i]) return true;
    }
    return false;
}

bool IdSet::within(const IdSet& other) const {
    if (words_.size() > other.words_.size()) return false;
    for (size_t i = 0; i < words_.size(); ++i) {
        if (words_[i] & ~other.words_[i]) return false;
    }
    return true;
}

IdSet& IdSet::operator|=(const IdSet& other) {
    words_.resize(std::max(words_.size(), other.words_.size()));
    for (size_t i = 0; i < other.words_.size(); ++i) words_[i] |= other.words_[i];
    return *this;
}

IdSet IdSet::operator&(const IdSet& other) const {
    std::vector<unsigned long> both(std::min(words_.size(), other.words_.size()));
    for (size_t i = 0; i < both.size(); ++i) both[i] = words_[i] & other.words_[i];
    return from_mask(std::move(both));
}

std::vector<int> IdSet::ids() const {
    std::vector<int> all;
    for (size_t i = 0; i < words_.size(); ++i) {
        for (unsigned long word = words_[i]; word != 0; word &= word - 1) {
            all.push_back(static_cast<int>(i * word_bits) + std::countr_zero(word));
        }
    }
    return all;
}

std::string IdSet::text() const {
    const std::vector<int> all = ids();
    std::string list;
    for (size_t first = 0, last = 0; first < all.size(); first = ++last) {
        while (last + 1 < all.size() && all[last + 1] == all[last] + 1) ++last;
        if (first > 0) list += ',';
        list += std::to_string(all[first]);
        if (last > first) list.append("-").append(std::to_string(all[last]));
    }
    return list;
}

}  // namespace rankrun::placement
