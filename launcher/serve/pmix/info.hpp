// Builds and reads lists of PMIx attributes, and serializes their values for other launchers.
#pragma once

#include <pmix_common.h>

#include <list>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace rankrun::launcher {

/// A list of attributes that owns everything its entries point to. PMIx copies whatever it keeps. The entries
/// are filled in directly, because the library's helpers are macros in one version and functions in the next.
class PmixInfo {
public:
    PmixInfo() = default;
    PmixInfo(PmixInfo&&) = default;  // a copy would point into the original
    ~PmixInfo();

    void add_text(const char* key, std::string text);
    /// The library may take ownership of the added bytes.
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
    /// Adds a value that pack_value() serialized on any launcher. Returns false if the library cannot unpack
    /// it.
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
    std::vector<std::size_t> allocated_;  // indexes of the entries whose values are on the library's heap
};

/// Serializes a value. Returns nothing if the library cannot pack it.
std::optional<std::string> pack_value(const pmix_value_t& value);

/// A view of an attribute list that the library owns.
struct InfoView : std::span<const pmix_info_t> {
    using span::span;

    /// Returns null if the key is absent.
    const pmix_value_t* find(std::string_view key) const;
    std::string text(std::string_view key) const;
    /// Returns a value of any of the numeric types that clients use. A flag reads as 0 or 1.
    std::optional<long long> number(std::string_view key) const;
};

/// Copies a null-terminated list of strings. `list` itself may be null.
std::vector<std::string> arguments_of(char* const* list);

}  // namespace rankrun::launcher
