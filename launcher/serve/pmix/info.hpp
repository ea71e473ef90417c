// Lists of PMIx attributes: making them, reading them, and carrying their values between launchers.
#pragma once

#include <pmix_common.h>

#include <list>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rankrun::launcher {

/// Owns everything that its entries point to, and PMIx copies what it keeps. The entries are filled in by
/// hand, since the library's helpers for that are macros in one version and functions in the next.
class PmixInfo {
public:
    PmixInfo() = default;
    PmixInfo(PmixInfo&&) = default;  // a copy would point into the original
    ~PmixInfo();

    void add_text(const char* key, std::string text);
    /// The library may take these over.
    void add_bytes(const char* key, std::string_view bytes);
    void add_flag(const char* key, bool value);
    void add_u16(const char* key, int value);
    void add_u32(const char* key, int value);
    void add_size(const char* key, std::size_t value);
    void add_rank(const char* key, int rank);
    void add_proc(const char* key, const pmix_proc_t& proc);
    void add_procs(const char* key, std::vector<pmix_proc_t> procs);
    void add_list(const char* key, PmixInfo list);
    void add_topology(const char* key, pmix_topology_t* topology);
    /// From pack_value(), on any launcher. False if the library cannot read it.
    bool add_packed(const char* key, std::string packed);

    pmix_info_t* data() { return entries_.data(); }
    std::size_t size() const { return entries_.size(); }

private:
    pmix_value_t& add(const char* key, pmix_data_type_t type);

    std::vector<pmix_info_t> entries_;
    std::list<std::string> texts_;
    std::list<PmixInfo> lists_;
    std::list<pmix_data_array_t> arrays_;
    std::list<std::vector<pmix_proc_t>> procs_;
    std::vector<std::size_t> allocated_;  // the entries whose values are on the library's heap
};

/// Nothing if the library cannot.
std::optional<std::string> pack_value(const pmix_value_t& value);

/// A list that the library owns.
struct InfoView : std::span<const pmix_info_t> {
    using span::span;

    /// Null if it is absent.
    const pmix_value_t* find(std::string_view key) const;
    std::string text(std::string_view key) const;
    /// Of any of the types that clients use for one. A flag is 0 or 1.
    std::optional<long long> number(std::string_view key) const;
};

/// A list that ends with null, or is null.
std::vector<std::string> arguments_of(char* const* list);

}  // namespace rankrun::launcher
