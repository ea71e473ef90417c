#include "job/placeholders.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {

std::string fill_placeholders(std::string_view text,
                              const std::function<std::string(std::string_view)>& value_of) {
    std::string filled;
    for (int open = 0; !text.empty();) {
        const std::size_t end = text.find_first_not_of("abcdefghijklmnopqrstuvwxyz_0123456789", 1);
        std::size_t taken = 1;
        if (text.starts_with("{{") || (open > 0 && text.starts_with("}}"))) {
            open += text[0] == '{' ? 1 : -1;
            filled += text[0];
            taken = 2;
        } else if (text[0] == '{' && end != std::string_view::npos && text[end] == '}' && text[1] >= 'a' &&
                   text[1] <= 'z') {
            filled += value_of(text.substr(1, end - 1));
            taken = end + 1;
        } else {
            taken = std::min(text.find_first_of("{}", 1), text.size());
            filled += text.substr(0, taken);
        }
        text.remove_prefix(taken);
    }
    return filled;
}

void check_placeholders(std::string_view option, std::string_view text, bool whole_job) {
    const std::vector<std::string> names = os::split(
        whole_job ? "job host nranks" : "rank local_rank nranks host job attempt gpu nic numa host0 port",
        ' ');
    fill_placeholders(text, [&](std::string_view name) {
        if (std::ranges::find(names, name) != names.end()) return "";
        throw Error(fmt::format("{} cannot have {{{}}}; it takes {{{}}}, and {{{{ for a brace", option, name,
                                os::join(names, "} {")));
    });
}

std::string fill_template(std::string_view text, const os::Environment& values) {
    constexpr std::string_view kOfName = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    std::string filled;
    for (std::size_t dollar = 0; (dollar = text.find('$')) != std::string_view::npos;) {
        filled += text.substr(0, dollar);
        text.remove_prefix(dollar + 1);
        const std::size_t first = text.starts_with('{') ? 1 : 0;
        const std::size_t end = std::min(text.find_first_not_of(kOfName, first), text.size());
        const bool is_closed = first == 0 || text.substr(end).starts_with('}');
        const auto value = is_closed ? values.get(text.substr(first, end - first)) : std::nullopt;
        filled += value.value_or("$");
        text.remove_prefix(value ? end + first : text.starts_with('$') ? 1 : 0);
    }
    return filled += text;
}

bool has_placeholder(std::string_view text, os::Patterns names) {
    bool found = false;
    fill_placeholders(text, [&](std::string_view name) {
        found |= os::matches(name, names);
        return "";
    });
    return found;
}

}  // namespace rankrun::launcher
