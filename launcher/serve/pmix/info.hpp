// Lists of PMIx attributes, and the one that describes a job.
#pragma once

#include <pmix_common.h>

#include <list>
#include <string>
#include <vector>

#include "job/orders.hpp"

namespace rankrun::launcher {

/// Owns everything that its entries point to, and PMIx copies what it keeps. The entries are filled in by
/// hand, since the library's helpers for that are macros in one version and functions in the next.
class PmixInfo {
public:
    PmixInfo() = default;
    PmixInfo(PmixInfo&&) = default;  // a copy would point into the original

    void add_text(const char* key, std::string text);
    void add_flag(const char* key, bool value);
    void add_u16(const char* key, int value);
    void add_u32(const char* key, int value);
    void add_rank(const char* key, int rank);
    void add_list(const char* key, PmixInfo list);
    void add_topology(const char* key, pmix_topology_t* topology);

    pmix_info_t* data() { return entries_.data(); }
    std::size_t size() const { return entries_.size(); }

private:
    pmix_value_t& add(const char* key, pmix_data_type_t type);

    std::vector<pmix_info_t> entries_;
    std::list<std::string> texts_;
    std::list<PmixInfo> lists_;
    std::list<pmix_data_array_t> arrays_;
};

/// `folder` is where the ranks' MPI may keep files.
PmixInfo describe_job(const Launch& launch, const Seat& seat, const std::string& folder);

}  // namespace rankrun::launcher
