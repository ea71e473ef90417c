// One line of the --report file.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "job/queries.hpp"

namespace rankrun::launcher {

struct Record {
    using Texts = std::vector<std::string>;
    using Named = std::map<std::string, std::string>;  ///< an empty value is written as null
    using Value = std::variant<std::nullptr_t, bool, int, std::int64_t, double, std::string, std::vector<int>,
                               Texts, std::vector<Texts>, Named, std::vector<StackGroup>>;
    using Values = std::vector<std::pair<const char*, Value>>;

    template <class T>
    static Value or_null(const std::optional<T>& value) {
        return value ? Value(*value) : Value();
    }

    const char* event;
    Values values;
};

}  // namespace rankrun::launcher
