#include "serve/pmi1_protocol.hpp"

#include <fmt/core.h>
#include <algorithm>

#include "os/environment.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kLongestKey = 64;
constexpr std::size_t kLongestValue = 1024;
constexpr std::size_t kStoreLimit = std::size_t{256} << 20;

// The value of one word. That of "value" runs to the end of the line, spaces included.
std::optional<std::string_view> word_value(std::string_view line, std::string_view key) {
    while (!line.empty()) {
        const std::size_t end =
            line.starts_with("value=") ? line.size() : std::min(line.find(' '), line.size());
        const std::string_view word = line.substr(0, end);
        if (word.starts_with(key) && word.substr(key.size()).starts_with('='))
            return word.substr(key.size() + 1);
        line.remove_prefix(std::min(end + 1, line.size()));
    }
    return std::nullopt;
}

// Runs of (first node, nodes, ranks on each), which tell MPICH who shares memory. Empty means unknown.
std::string process_mapping(const Layout& layout) {
    struct Run {
        int first, nodes, each;
    };
    std::vector<Run> blocks;
    for (const Seat& seat : layout.seats) {
        if (seat.ranks == 0) continue;
        if (blocks.empty() || blocks.back().first != seat.node_rank) blocks.push_back({seat.node_rank, 1, 0});
        blocks.back().each += seat.ranks;
    }
    std::string text = "(vector";
    for (std::size_t i = 0; i < blocks.size();) {
        Run run = blocks[i];
        while (++i < blocks.size() && blocks[i].each == run.each && blocks[i].first == run.first + run.nodes)
            ++run.nodes;
        text += fmt::format(",({},{},{})", run.first, run.nodes, run.each);
    }
    return text.size() + 1 < kLongestValue ? text + ')' : "";
}

std::string put_reply(std::string_view line, Pmi1Store& store) {
    const auto key = word_value(line, "key");
    const auto value = word_value(line, "value");
    if (!key || !value || key->size() > kLongestKey || value->size() > kLongestValue) {
        return "cmd=put_result rc=-1 msg=bad_key_or_value\n";
    }
    return store.put(*key, *value) ? "cmd=put_result rc=0 msg=success\n"
                                   : "cmd=put_result rc=-1 msg=store_is_full\n";
}

std::string get_reply(std::string_view line, const Pmi1Store& store) {
    const std::string* const value = store.get(word_value(line, "key").value_or(""));
    if (value == nullptr) return "cmd=get_result rc=-1 msg=key_not_found value=unknown\n";
    return fmt::format("cmd=get_result rc=0 msg=success value={}\n", *value);
}

}  // namespace

Pmi1Store::Pmi1Store(std::string name, const Layout& layout) : name_(std::move(name)), ranks_(layout.ranks) {
    values_["PMI_process_mapping"] = process_mapping(layout);
}

bool Pmi1Store::put(std::string_view key, std::string_view value) {
    constexpr std::size_t kOverhead = 128;
    bytes_put_ += key.size() + value.size() + kOverhead;
    if (bytes_put_ > kStoreLimit) return false;
    values_[std::string(key)] = value;
    new_.emplace_back(key);
    new_.emplace_back(value);
    return true;
}

const std::string* Pmi1Store::get(std::string_view key) const {
    const auto found = values_.find(key);
    return found == values_.end() ? nullptr : &found->second;
}

void Pmi1Store::merge(const std::vector<std::string>& pairs) {
    for (std::size_t i = 0; i + 1 < pairs.size(); i += 2) values_[pairs[i]] = pairs[i + 1];
}

Pmi1Session::Outcome Pmi1Session::receive(std::string_view bytes, Pmi1Store& store) {
    Outcome outcome;
    while (!bytes.empty()) {
        const std::size_t end = bytes.find('\n');
        partial_ += bytes.substr(0, end);
        if (partial_.size() > kPmi1LongestLine) {
            throw ProtocolError(fmt::format("a line is longer than {} bytes", kPmi1LongestLine));
        }
        if (end == std::string_view::npos) break;
        bytes.remove_prefix(end + 1);
        answer(std::exchange(partial_, {}), store, outcome);
    }
    return outcome;
}

std::string_view Pmi1Session::leave_barrier() {
    return std::exchange(in_barrier_, false) ? "cmd=barrier_out rc=0\n" : "";
}

void Pmi1Session::answer(std::string_view line, Pmi1Store& store, Outcome& outcome) {
    const std::string_view command = word_value(line, "cmd").value_or("");
    std::string& reply = outcome.reply;
    if (command == "init") {
        initialized_ = word_value(line, "pmi_version") == "1";
        reply +=
            fmt::format("cmd=response_to_init pmi_version=1 pmi_subversion=1 rc={}\n", initialized_ ? 0 : -1);
    } else if (command == "get_maxes") {
        reply += fmt::format("cmd=maxes rc=0 kvsname_max=256 keylen_max={} vallen_max={}\n", kLongestKey,
                             kLongestValue);
    } else if (command == "get_appnum") {
        reply += "cmd=appnum rc=0 appnum=0\n";
    } else if (command == "get_my_kvsname") {
        reply += fmt::format("cmd=my_kvsname rc=0 kvsname={}\n", store.name());
    } else if (command == "get_universe_size") {
        reply += fmt::format("cmd=universe_size rc=0 size={}\n", store.ranks());
    } else if (command == "put") {
        reply += put_reply(line, store);
    } else if (command == "get") {
        reply += get_reply(line, store);
    } else if (command == "barrier_in") {
        if (std::exchange(in_barrier_, true)) throw ProtocolError("a barrier was entered twice");
        outcome.entered_barrier = true;
    } else if (command == "abort") {
        outcome.abort_code =
            static_cast<int>(os::parse_integer(word_value(line, "exitcode").value_or("")).value_or(1));
    } else if (command == "finalize") {
        initialized_ = false;
        reply += "cmd=finalize_ack rc=0\n";
    } else if (command == "publish_name" || command == "unpublish_name" || command == "lookup_name") {
        reply += fmt::format("cmd={}_result rc=-1 msg=not_supported\n", command.substr(0, command.find('_')));
    } else {
        throw ProtocolError(word_value(line, "mcmd") ? "spawning more ranks is not supported"
                                                     : "the command is unknown");
    }
}

}  // namespace rankrun::launcher
