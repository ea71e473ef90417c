// A set of CPU or NUMA node numbers, of any size.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

namespace rankrun::placement {

class IdSet {
public:
    IdSet() = default;
    IdSet(std::initializer_list<int> ids);

    /// Parses the kernel's list format, such as "0-3,8". Throws PlacementError if the list is malformed.
    static IdSet parse(std::string_view list);
    static IdSet from_mask(std::vector<unsigned long> mask);

    void insert(int id);
    bool contains(int id) const;
    bool empty() const { return words_.empty(); }
    int size() const;
    bool intersects(const IdSet& other) const;
    bool within(const IdSet& other) const;
    IdSet& operator|=(const IdSet& other);
    IdSet operator&(const IdSet& other) const;
    bool operator==(const IdSet&) const = default;

    std::vector<int> ids() const;
    /// Returns the set in the kernel's list format.
    std::string text() const;
    /// Returns the set as the bit mask that system calls take.
    const std::vector<unsigned long>& mask() const { return words_; }

private:
    std::vector<unsigned long> words_;  // never ends in a zero word, so equal sets compare equal
};

}  // namespace rankrun::placement
