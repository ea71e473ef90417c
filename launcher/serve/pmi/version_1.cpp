// The commands of PMI-1, up to version 1.2. That version adds barriers over a part of the job, which MPICH
// needs for MPI sessions.
#include <algorithm>

#include "os/environment.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"
#include "serve/pmi/session.hpp"

namespace rankrun::launcher {

void PmiSession::answer_1(const PmiMessage& request) {
    const std::string& command = request.command;
    const std::string size = std::to_string(job_.launch.layout.ranks);
    if (command == "init") {
        const bool second = request.text("pmi_version") == "2";
        initialized_ = second || request.text("pmi_version") == "1";
        reply(request, "response_to_init",
              {{"pmi_version", second ? "2" : "1"}, {"pmi_subversion", second ? "0" : "2"}},
              initialized_ ? nullptr : "unknown_version");
    } else if (command == "initack") {
        peer_.send("cmd=initack\ncmd=set size=" + size + "\ncmd=set rank=" + std::to_string(*rank_) +
                   "\ncmd=set debug=0\n");
    } else if (command == "get_maxes") {
        reply(request, "maxes",
              {{"kvsname_max", "256"},
               {"keylen_max", std::to_string(kLongestPmiKey)},
               {"vallen_max", std::to_string(kLongestPmiValue)}});
    } else if (command == "get_appnum") {
        reply(request, "appnum", {{"appnum", appnum()}});
    } else if (command == "get_my_kvsname") {
        job_.on_name(job_.launch.pmi_name(job_.launch.job));
        reply(request, "my_kvsname", {{"kvsname", job_.launch.pmi_name(job_.launch.job)}});
    } else if (command == "get_universe_size") {
        reply(request, "universe_size", {{"size", std::to_string(job_.launch.layout.pmi_universe())}});
    } else if (command == "put") {
        const auto key = request.find("key"), value = request.find("value");
        if (key && value && job_.store.put(*key, *value)) {
            reply(request, "put_result", {{"msg", "success"}});
        } else {
            reply(request, "put_result", {}, "bad_key_or_value");
        }
    } else if (command == "get") {
        const std::string* const value = job_.store.get(request.text("key"));
        if (value != nullptr) {
            reply(request, "get_result", {{"msg", "success"}, {"value", *value}});
        } else {
            reply(request, "get_result", {{"value", "unknown"}}, "key_not_found");
        }
    } else if (command == "barrier_in") {
        barrier_1(request);
    } else if (command == "abort") {
        peer_.abort(*rank_, request.number("exitcode").value_or(1), "");
    } else if (command == "finalize") {
        initialized_ = false;
        reply(request, "finalize_ack");
    } else if (command == "publish_name" || command == "unpublish_name" || command == "lookup_name") {
        const std::string verb = command.substr(0, command.find('_'));
        use_names(request, verb, verb + "_result");
    } else if (command == "spawn") {
        gather_spawn(request, "spawn_result");
    } else {
        throw ProtocolError("the command is unknown");
    }
}

// The request's "group" has the form WORLD:TAG, NODE:TAG or RANK,RANK:TAG.
void PmiSession::barrier_1(const PmiMessage& request) {
    const std::string group = request.find("group").value_or("WORLD"), who = group.substr(0, group.find(':'));
    const std::string tag = group.substr(std::min(who.size() + 1, group.size()));
    const Layout& layout = job_.launch.layout;
    std::vector<int> ranks;
    if (who == "NODE") {
        for (const NodeAssignment& node : layout.nodes) {
            for (int index = 0; node.node_rank == job_.node.node_rank && index < node.ranks; ++index)
                ranks.push_back(node.rank_at(index));
        }
        std::sort(ranks.begin(), ranks.end());
    } else if (who != "WORLD") {
        for (const std::string& word : os::split(who, ',')) {
            const long long rank = os::parse_integer(word).value_or(-1);
            if (rank < 0 || rank >= layout.ranks) throw ProtocolError("a barrier names no rank of the job");
            ranks.push_back(static_cast<int>(rank));
        }
        std::sort(ranks.begin(), ranks.end());
        ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
        if (!std::binary_search(ranks.begin(), ranks.end(), *rank_))
            throw ProtocolError("a barrier leaves its caller out");
    }
    peer_.enter_barrier(*rank_, ranks, tag, [this, tag] {
        reply({}, "barrier_out", tag.empty() ? Pairs() : Pairs{{"tag", tag}});
    });
}

}  // namespace rankrun::launcher
