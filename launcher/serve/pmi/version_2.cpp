// The commands of PMI-2, including Slurm's "ring" extension.
#include "rankrun/error.hpp"
#include "serve/pmi/session.hpp"

namespace rankrun::launcher {
namespace {

PmiMessage::Pairs found_pairs(const std::string* value) {
    if (value == nullptr) return {{"found", "FALSE"}};
    return {{"found", "TRUE"}, {"value", *value}};
}

}  // namespace

void PmiSession::answer_2(const PmiMessage& request) {
    const std::string &command = request.command, response = command + "-response", key = request.text("key");
    const Launch& launch = job_.launch;
    const std::string size = std::to_string(launch.layout.ranks);
    const std::string node =
        "pmi node " + std::to_string(launch.job) + ' ' + std::to_string(job_.node.node_rank);
    if (command == "fullinit") {
        Pairs pairs{{"pmi-version", "2"},   {"pmi-subversion", "0"}, {"rank", std::to_string(*rank_)},
                    {"size", size},         {"appnum", appnum()},    {"debugged", "FALSE"},
                    {"pmiverbose", "FALSE"}};
        if (launch.job > 0) pairs.emplace_back("spawner-jobid", launch.pmi_name(launch.parent.job));
        reply(request, response, pairs);
    } else if (command == "job-getid") {
        job_.on_name(launch.pmi_name(launch.job));
        reply(request, response, {{"jobid", launch.pmi_name(launch.job)}});
    } else if (command == "kvs-put") {
        reply(request, response, {},
              job_.store.put(key, request.text("value")) ? nullptr : "bad_key_or_value");
    } else if (command == "kvs-get") {
        reply(request, response, found_pairs(job_.store.get(key)));
    } else if (command == "kvs-fence") {
        peer_.enter_barrier(*rank_, {}, "", [this, request, response] { reply(request, response); });
    } else if (command == "info-getjobattr") {
        const std::string universe = std::to_string(launch.layout.pmi_universe());
        reply(request, response, found_pairs(key == "universeSize" ? &universe : job_.store.get(key)));
    } else if (command == "info-putnodeattr") {
        peer_.ask(*rank_, Publish{node, {{key, request.text("value")}}, Publish::Lifetime::job, true},
                  [this, request, response](const Answer& answer) {
                      reply(request, response, {}, answer.done() ? nullptr : "too_many_names");
                  });
    } else if (command == "info-getnodeattr") {
        peer_.ask(*rank_, Lookup{node, {key}, request.text("wait") == "TRUE" ? 1 : 0},
                  [this, request, response](const Answer& answer) {
                      reply(request, response,
                            found_pairs(answer.done() ? &answer.names.at(0).value : nullptr));
                  });
    } else if (command == "name-publish" || command == "name-unpublish" || command == "name-lookup") {
        use_names(request, command.substr(command.find('-') + 1), response);
    } else if (command == "ring") {
        ring(request);
    } else if (command == "spawn") {
        gather_spawn(request, response);
    } else if (command == "job-connect" || command == "job-disconnect") {
        reply(request, response, {}, "not_supported");
    } else if (command == "abort") {
        peer_.abort(*rank_, 1, request.text("msg"));
    } else if (command == "finalize") {
        initialized_ = false;
        reply(request, response);
    } else {
        throw ProtocolError("the command is unknown");
    }
}

// In a ring exchange, each rank contributes a value and receives the values of its two neighbours.
void PmiSession::ring(const PmiMessage& request) {
    const auto key_at = [this](int offset) {
        const int size = job_.launch.layout.ranks;
        return "rankrun ring " + std::to_string((*rank_ + offset + size) % size);
    };
    if (!job_.store.put(key_at(0), request.text("ring-left")))
        return reply(request, "ring-response", {}, "bad_key_or_value");
    peer_.enter_barrier(*rank_, {}, "ring", [this, request, key_at] {
        const std::string *left = job_.store.get(key_at(-1)), *right = job_.store.get(key_at(1));
        if (left == nullptr || right == nullptr) return reply(request, "ring-response", {}, "no_neighbour");
        reply(request, "ring-response",
              {{"ring-count", std::to_string(*rank_)}, {"ring-left", *left}, {"ring-right", *right}});
    });
}

}  // namespace rankrun::launcher
