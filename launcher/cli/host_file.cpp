#include "cli/host_file.hpp"

#include <arpa/inet.h>
#include <fmt/core.h>
#include <algorithm>
#include <cctype>

#include "cli/text_file.hpp"
#include "job/spec.hpp"
#include "job/values.hpp"
#include "os/environment.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "start/slurm/lists.hpp"

namespace rankrun::launcher {
namespace {

bool is_ipv6(const std::string& text) {
    in6_addr address{};
    return ::inet_pton(AF_INET6, text.substr(0, text.find('%')).c_str(), &address) == 1;
}

// Host and user names become arguments of ssh, which must not mistake them for options or pass shell syntax
// on.
void check_name(const std::string& text, const char* kind, std::string_view also) {
    const auto allowed = [also](unsigned char letter) {
        return std::isalnum(letter) != 0 || also.find(static_cast<char>(letter)) != std::string_view::npos;
    };
    if (text.empty() || text.size() > 255 || text[0] == '-' || !std::ranges::all_of(text, allowed))
        throw Error(fmt::format("'{}' is not a {} name", text.substr(0, 80), kind));
}

int slots_in(const std::string& text) {
    return text == "*" || text == "auto"
               ? 0
               : parse_count("a host's count of slots", text, 1, kMaxRanksPerLauncher);
}

// Parses [USER@]HOST[:SLOTS]. An IPv6 address must be in brackets if slots follow it.
Host parse_entry(std::string text, int bare_slots) {
    Host host{.slots = bare_slots};
    if (const std::size_t at = text.rfind('@'); at != std::string::npos) {
        host.user = text.substr(0, at);
        check_name(host.user, "user", "._-@");
        text.erase(0, at + 1);
    }
    const bool bracketed = text.starts_with('[') && text.find(']') != std::string::npos;
    const std::size_t end = bracketed       ? text.find(']') + 1
                            : is_ipv6(text) ? text.size()
                                            : std::min(text.find(':'), text.size());
    host.name = bracketed ? text.substr(1, end - 2) : text.substr(0, end);
    check_name(host.name, "host", is_ipv6(host.name) ? "._-:%" : "._-");
    if (end < text.size() && text[end] != ':')
        throw Error(fmt::format("'{}' is not a host name", text.substr(0, 80)));
    if (end < text.size()) host.slots = slots_in(text.substr(end + 1));
    return host;
}

std::size_t start_of_comment(std::string_view line) {
    return std::min({line.size(), line.find('#'), line.find("//")});
}

bool has_comment(std::string_view line) {
    return start_of_comment(line) < line.size();
}

// Splits a line into fields. Open MPI allows spaces around '=', and Hydra allows them after ':'.
std::vector<std::string> words_in(std::string line) {
    if (const std::size_t start = line.find("/*"), end = line.find("*/", start); end != std::string::npos)
        line.replace(start, end + 2 - start, " ");
    line.resize(start_of_comment(line));
    std::ranges::replace(line, '\t', ' ');
    std::vector<std::string> words;
    for (const std::string& word : os::split(line, ' ')) {
        const bool joins = !words.empty() &&
                           (word.starts_with('=') || word.starts_with(':') || words.back().ends_with('=') ||
                            (words.back().ends_with(':') && !words.back().ends_with("::")));
        if (joins) {
            words.back() += word;
        } else {
            words.push_back(word);
        }
    }
    return words;
}

void add_line(HostFile& file, const std::vector<std::string>& words) {
    Host host = parse_entry(words[0], 0);
    file.has_hydras_syntax |= host.slots > 0;
    int most = 0;
    bool has_no_slots = false;
    for (auto word = words.begin() + 1; word != words.end(); ++word) {
        const std::size_t equals = std::min(word->find('='), word->size());
        std::string key = word->substr(0, equals);
        const std::string value = word->substr(std::min(equals + 1, word->size()));
        std::transform(key.begin(), key.end(), key.begin(),
                       [](unsigned char letter) { return letter == '-' ? '_' : std::tolower(letter); });
        if (os::matches(key, {"slots", "count", "cpu"})) {
            has_no_slots = value == "0";
            if (!has_no_slots) host.slots = slots_in(value);
        } else if (os::matches(key,
                               {"max_slots", "slots_max", "max_cpu", "cpu_max", "max_count", "count_max"})) {
            most = slots_in(value);
        } else if (key == "port") {
            host.port = parse_count("a host's port", value, 1, 65535);
        } else if (os::matches(key, {"user", "username", "user_name"})) {
            check_name(host.user = value, "user", "._-@");
            continue;
        } else {
            throw Error(fmt::format(
                "'{}' is not understood; a line is one host, with :N, slots=, max_slots=, user= or port=",
                word->substr(0, 80)));
        }
        file.has_open_mpis = true;
    }
    if (most > 0 && host.slots > most) throw Error("slots is more than max_slots");
    if (host.slots == 0) host.slots = most;
    host.most_slots = most;
    if (!has_no_slots) file.hosts.push_back(std::move(host));
}

}  // namespace

HostFile parse_host_file(const std::string& text, const std::string& name, bool may_be_empty) {
    HostFile file;
    for_each_line(text, name, has_comment, [&file](const std::string& line) {
        if (const std::vector<std::string> words = words_in(line); !words.empty()) add_line(file, words);
    });
    if (file.hosts.empty() && !may_be_empty) throw Error(name + " names no host");
    return file;
}

HostFile read_host_file(const std::string& path) {
    return parse_host_file(read_text_file(path, "host file"), path);
}

std::vector<Host> parse_host_list(const std::string& list, int bare_slots) {
    const std::size_t bracket = list.find('[');
    const bool has_ranges =
        bracket != std::string::npos && bracket > 0 && list[bracket - 1] != ',' && list[bracket - 1] != '@';
    std::vector<Host> hosts;
    for (const std::string& entry : has_ranges ? expand_hosts(list) : os::split(list, ','))
        hosts.push_back(parse_entry(entry, bare_slots));
    if (hosts.empty()) throw Error("the list of hosts is empty");
    return hosts;
}

}  // namespace rankrun::launcher
