#include "inspect/nccl_report.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <charconv>
#include <map>
#include <nlohmann/json.hpp>

#include "job/wording.hpp"
#include "os/text.hpp"

namespace rankrun::launcher {
namespace {

using NcclMember = std::pair<int, int>;  // the pid, and the rank in the communicator

// How often the ranks of one communicator have launched one kind of collective.
struct Launches {
    std::map<std::uint64_t, std::uint64_t> ranks_by_count;
    std::map<NcclMember, std::uint64_t> counts;  // of those ranks that the report names
};
using NcclCommunicator = std::map<std::string, Launches>;  // by the kind of collective

void add_finding(NcclReport& report, NcclFinding::Kind kind, NcclMember member, std::string text) {
    if (report.findings.size() < kMaxNcclFindings)
        report.findings.push_back({kind, member.first, member.second, shortened(printable(text), 200)});
}

void add_silent(NcclReport& report, NcclMember member) {
    add_finding(report, NcclFinding::Kind::silent, member, "does not answer NCCL's RAS");
}

// A rank that is merely late has launched no more of any kind than the others. One that is ahead in one kind
// and behind in another has launched a different collective.
void compare_ranks(const NcclCommunicator& communicator, NcclReport& report) {
    struct Deviation {
        std::string behind, ahead;
    };
    std::map<NcclMember, Deviation> deviations;
    for (const auto& [kind, launches] : communicator) {
        const auto usual = std::ranges::max_element(
            launches.ranks_by_count, {}, [](const auto& each) { return std::pair(each.second, each.first); });
        for (const auto& [member, count] : launches.counts) {
            if (count == usual->first) continue;
            std::string& text = count < usual->first ? deviations[member].behind : deviations[member].ahead;
            text = fmt::format("{} {} operations where the others have {}", count, kind, usual->first);
        }
    }
    for (const auto& [member, deviation] : deviations) {
        if (deviation.behind.empty()) continue;
        const bool differs = !deviation.ahead.empty();
        add_finding(report, differs ? NcclFinding::Kind::differs : NcclFinding::Kind::behind, member,
                    "has launched " + deviation.behind + (differs ? ", and " + deviation.ahead : ""));
    }
}

NcclReport parse_json_report(std::string_view text) {
    using nlohmann::json;
    constexpr int kDeepest = 8;
    NcclReport report;
    try {
        const json all =
            json::parse(text, [](int depth, json::parse_event_t, json&) { return depth < kDeepest; });
        for (const json& each : all.at("communicators")) {
            NcclCommunicator communicator;
            for (const json& rank : each.at("ranks")) {
                const NcclMember member{rank.at("pid").get<int>(), rank.at("rank").get<int>()};
                report.pids.insert(member.first);
                for (const auto& [kind, value] : rank.at("collective_counts").items()) {
                    const auto count = value.get<std::uint64_t>();
                    ++communicator[kind].ranks_by_count[count];
                    communicator[kind].counts[member] = count;
                    report.launches += count;
                }
            }
            // A rank that has destroyed the communicator is missing too, but it still answers.
            for (const json& rank : each.at("missing_ranks")) {
                const NcclMember member{rank.at("pid").get<int>(), rank.at("rank").get<int>()};
                report.pids.insert(member.first);
                if (rank.at("status").value("unresponsive", false) ||
                    rank.at("status").value("considered_dead", false))
                    add_silent(report, member);
            }
            compare_ranks(communicator, report);
        }
    } catch (const json::exception&) {  // the communicators before the damage still count
    }
    return report;
}

template <class Number>
std::optional<Number> number_after(std::string_view line, std::string_view words) {
    const std::size_t at = line.find(words);
    Number number = 0;
    if (at == std::string_view::npos ||
        std::from_chars(line.data() + at + words.size(), line.data() + line.size(), number).ec != std::errc())
        return std::nullopt;
    return number;
}

// The lines that matter look like these:
//
//     DEAD
//       Process 4121 on node 10.0.0.2 managing GPU 1
//     #0-0 (27a079b828ff1a75) MISMATCH
//       Communicator ranks have different AllReduce operation counts
//       26 ranks have launched up to operation 6650
//       2 ranks have launched up to operation 6649
//       Rank 4 -- GPU 4 managed by process 4125 on node 10.0.0.2
//       Rank 7 has launched up to operation 6648 -- GPU 7 managed by process 4128 on node 10.0.0.2
class TextReportParser {
public:
    void take(std::string_view line) {
        constexpr std::string_view kDifferent = "have different ", kCounts = " operation counts";
        if (!line.starts_with(' ')) return begin_section(line);
        if (lists_silent_) {
            if (const auto pid = number_after<int>(line, "  Process ")) add_silent(report_, {*pid, -1});
        } else if (const std::size_t at = line.find(kDifferent); at != std::string_view::npos) {
            line.remove_prefix(at + kDifferent.size());
            launches_ = line.ends_with(kCounts)
                            ? &communicator_[std::string(line.substr(0, line.size() - kCounts.size()))]
                            : nullptr;
            count_.reset();
        } else if (launches_ != nullptr) {
            take_counts(line);
        }
    }

    NcclReport finish() {
        begin_section("");
        return std::move(report_);
    }

private:
    void begin_section(std::string_view heading) {
        launches_ = nullptr;
        compare_ranks(std::exchange(communicator_, {}), report_);
        lists_silent_ = heading == "INCOMPLETE" || heading == "DEAD";
    }

    void take_counts(std::string_view line) {
        const auto rank = number_after<int>(line, "  Rank "), pid = number_after<int>(line, " process ");
        if (line.find(" launched ") != std::string_view::npos) {
            count_ = number_after<std::uint64_t>(line, "up to operation ").value_or(0);
            launches_->ranks_by_count[*count_] =
                rank ? 1 : number_after<std::uint64_t>(line, "  ").value_or(0);
        }
        if (rank && pid && count_) launches_->counts[{*pid, *rank}] = *count_;
    }

    NcclReport report_;
    NcclCommunicator communicator_;
    Launches* launches_ = nullptr;
    std::optional<std::uint64_t> count_;
    bool lists_silent_ = false;
};

}  // namespace

NcclReport parse_nccl_report(std::string_view report) {
    if (report.starts_with('{')) return parse_json_report(report);
    TextReportParser parser;
    for (const std::string& line : os::split(report, '\n')) parser.take(line);
    return parser.finish();
}

}  // namespace rankrun::launcher
