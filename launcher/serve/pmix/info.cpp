#include "serve/pmix/info.hpp"

#include <pmix.h>
#include <algorithm>
#include <memory>

namespace rankrun::launcher {

PmixInfo::~PmixInfo() {
    for (const std::size_t entry : allocated_) PMIx_Value_destruct(&entries_[entry].value);
}

pmix_value_t& PmixInfo::add(const char* key, pmix_data_type_t type) {
    pmix_info_t& entry = entries_.emplace_back();
    std::string_view(key).copy(entry.key, PMIX_MAX_KEYLEN);
    entry.value.type = type;
    return entry.value;
}

void PmixInfo::add_text(const char* key, std::string text) {
    add(key, PMIX_STRING).data.string = texts_.emplace_back(std::move(text)).data();
}

void PmixInfo::add_flag(const char* key, bool value) {
    add(key, PMIX_BOOL).data.flag = value;
}

void PmixInfo::add_u16(const char* key, int value) {
    add(key, PMIX_UINT16).data.uint16 = static_cast<std::uint16_t>(value);
}

void PmixInfo::add_u32(const char* key, int value) {
    add(key, PMIX_UINT32).data.uint32 = static_cast<std::uint32_t>(value);
}

void PmixInfo::add_rank(const char* key, int rank) {
    add(key, PMIX_PROC_RANK).data.rank = static_cast<pmix_rank_t>(rank);
}

void PmixInfo::add_list(const char* key, PmixInfo list) {
    PmixInfo& kept = lists_.emplace_back(std::move(list));
    add(key, PMIX_DATA_ARRAY).data.darray =
        &arrays_.emplace_back(pmix_data_array_t{PMIX_INFO, kept.size(), kept.data()});
}

void PmixInfo::add_topology(const char* key, pmix_topology_t* topology) {
    add(key, PMIX_TOPO).data.topo = topology;
}

void PmixInfo::add_bytes(const char* key, std::string_view bytes) {
    char* const copy = static_cast<char*>(std::malloc(bytes.size()));
    if (copy == nullptr) throw std::bad_alloc();
    allocated_.push_back(entries_.size());
    add(key, PMIX_BYTE_OBJECT).data.bo = {copy, bytes.copy(copy, bytes.size())};
}

void PmixInfo::add_size(const char* key, std::size_t value) {
    add(key, PMIX_SIZE).data.size = value;
}

void PmixInfo::add_proc(const char* key, const pmix_proc_t& proc) {
    add(key, PMIX_PROC).data.proc = procs_.emplace_back(1, proc).data();
}

void PmixInfo::add_procs(const char* key, std::vector<pmix_proc_t> procs) {
    std::vector<pmix_proc_t>& kept = procs_.emplace_back(std::move(procs));
    add(key, PMIX_DATA_ARRAY).data.darray =
        &arrays_.emplace_back(pmix_data_array_t{PMIX_PROC, kept.size(), kept.data()});
}

bool PmixInfo::add_packed(const char* key, std::string packed) {
    pmix_data_buffer_t buffer{packed.data(), packed.data() + packed.size(), packed.data(), packed.size(),
                              packed.size()};
    pmix_value_t value{};
    std::int32_t count = 1;
    if (PMIx_Data_unpack(nullptr, &buffer, &value, &count, PMIX_VALUE) != PMIX_SUCCESS) return false;
    allocated_.push_back(entries_.size());
    add(key, value.type) = value;
    return true;
}

std::optional<std::string> pack_value(const pmix_value_t& value) {
    pmix_data_buffer_t buffer{};
    const pmix_status_t status =
        PMIx_Data_pack(nullptr, &buffer, const_cast<pmix_value_t*>(&value), 1, PMIX_VALUE);
    const std::unique_ptr<char, void (*)(void*)> bytes(buffer.base_ptr, std::free);
    if (status != PMIX_SUCCESS) return std::nullopt;
    return std::string(bytes.get(), buffer.bytes_used);
}

const pmix_value_t* InfoView::find(std::string_view key) const {
    const auto found =
        std::find_if(begin(), end(), [key](const pmix_info_t& entry) { return entry.key == key; });
    return found == end() ? nullptr : &found->value;
}

std::string InfoView::text(std::string_view key) const {
    const pmix_value_t* const value = find(key);
    return value != nullptr && value->type == PMIX_STRING && value->data.string != nullptr
               ? value->data.string
               : "";
}

std::optional<long long> InfoView::number(std::string_view key) const {
    const pmix_value_t* const value = find(key);
    if (value == nullptr) return std::nullopt;
    switch (value->type) {
        case PMIX_UNDEF: return 1;  // a flag without a value counts as set
        case PMIX_BOOL: return value->data.flag ? 1 : 0;
        case PMIX_PERSIST:
        case PMIX_DATA_RANGE:
        case PMIX_UINT8: return value->data.uint8;
        case PMIX_INT:
        case PMIX_INT32: return value->data.int32;
        case PMIX_UINT:
        case PMIX_UINT32: return value->data.uint32;
        case PMIX_SIZE:
        case PMIX_INT64:
        case PMIX_UINT64: return value->data.int64;
        default: return std::nullopt;
    }
}

std::vector<std::string> arguments_of(char* const* list) {
    std::vector<std::string> words;
    for (; list != nullptr && *list != nullptr; ++list) words.emplace_back(*list);
    return words;
}

}  // namespace rankrun::launcher
