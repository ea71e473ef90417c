// Helpers for the conventions of all JSON that rankrun prints: keys keep their order, and an unknown value is
// null.
#pragma once

#include <rankrun/placement/id_set.hpp>

#include <nlohmann/json.hpp>

#include <optional>

namespace rankrun::info {

using Json = nlohmann::ordered_json;

inline Json or_null(const std::string& text) {
    return text.empty() ? Json() : Json(text);
}

inline Json or_null(const placement::IdSet& ids) {
    return ids.empty() ? Json() : Json(ids.ids());
}

template <class T>
Json or_null(const std::optional<T>& value) {
    return value ? Json(*value) : Json();
}

/// Returns `value` as one line. Invalid UTF-8 is replaced, because variables and file contents may hold any
/// bytes, and JSON may not.
inline std::string json_line(const Json& value) {
    return value.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace rankrun::info
