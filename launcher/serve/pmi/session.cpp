// The parts of a session that PMI-1 and PMI-2 have in common.
#include "serve/pmi/session.hpp"

#include <utility>

#include "os/environment.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

void apply_hint(App& app, const std::string& key, const std::string& value) {
    if (key == "wdir") app.folder = value;
    if (key == "path" && app.command[0].find('/') == std::string::npos)
        app.file = value + '/' + app.command[0];
    if (key == "host" || key == "hosts") app.hosts = spawn_hosts(value);
}

// PMI-1 and PMI-2 use different keys in a spawn request, but send the values in the same order.
SpawnJob parse_spawn(const PmiMessage::Pairs& pairs) {
    SpawnJob spawn;
    std::string key, size;
    for (const auto& [name, value] : pairs) {
        if (name == "execname" || name == "subcmd") {
            spawn.apps.push_back({.command = {value}, .folder = "."});
        } else if (name == "nprocs" || name == "maxprocs") {
            size = value;
        } else if (os::matches(name, {"preput_key_*", "ppkey*", "info_key_*", "infokey*"})) {
            key = value;
        } else if (os::matches(name, {"preput_val_*", "ppval*"})) {
            spawn.keys.insert(spawn.keys.end(), {key, value});
        } else if (!spawn.apps.empty() && os::matches(name, {"info_val_*", "infoval*"})) {
            apply_hint(spawn.apps.back(), key, value);
        } else if (!spawn.apps.empty() && name.starts_with("arg") && !name.starts_with("argc")) {
            spawn.apps.back().command.push_back(value);
        }
        if (spawn.apps.empty() || spawn.apps.back().size != 0 || size.empty()) continue;
        const PmiMessage count{.pairs = {{"size", std::exchange(size, {})}}};
        spawn.apps.back().size = count.number("size").value_or(-1);
    }
    return spawn;
}

}  // namespace

PmiJob::PmiJob(ServedJob served) : ServedJob(served), store(launch.layout) {
    store.merge(launch.spawned.keys);
}

void PmiSession::receive(std::string_view bytes) {
    for (const PmiMessage& request : reader_.read(bytes)) {
        if (request.command == "initack") identify(request.number("pmiid"));
        if (request.command == "fullinit")
            identify(request.number(request.find("srcid") ? "srcid" : "pmirank"));
        if (!rank_ && request.command != "init")
            throw ProtocolError("a client at the port must give its PMI_ID first");
        if (rank_) peer_.count_start(*rank_);
        if (request.version == 1) {
            answer_1(request);
        } else {
            answer_2(request);
        }
    }
}

// A PMI_ID has only 31 bits, so the number of wrong guesses is limited.
void PmiSession::identify(std::optional<int> id) {
    constexpr int kMaxWrongIds = 1000;
    if (rank_) return;
    const auto known = job_.ranks_by_id.find(id.value_or(-1));
    if (known == job_.ranks_by_id.end() || job_.wrong_ids >= kMaxWrongIds) {
        job_.wrong_ids = std::min(job_.wrong_ids + 1, kMaxWrongIds);
        throw ProtocolError("no rank has that PMI_ID");
    }
    rank_ = known->second;
}

void PmiSession::use_names(const PmiMessage& request, std::string_view verb, const std::string& command) {
    const std::string scope = "pmi", key = request.text(request.version == 1 ? "service" : "name");
    const Request question = verb == "publish"  ? Request(Publish{scope, {{key, request.text("port")}}})
                             : verb == "lookup" ? Request(Lookup{scope, {key}})
                                                : Request(Unpublish{scope, {key}});
    peer_.ask(*rank_, question, [this, request, command](const Answer& answer) {
        Pairs found;
        for (const Name& name : answer.names) {
            if (request.version == 2) found = {{"found", "TRUE"}, {"value", name.value}};
            found.emplace_back("port", name.value);
        }
        reply(request, command, found,
              answer.done()                                ? nullptr
              : answer.result == Answer::Result::not_found ? "service_not_found"
              : answer.result == Answer::Result::taken     ? "key_already_present"
                                                           : "too_many_names");
    });
}

void PmiSession::gather_spawn(const PmiMessage& request, const std::string& command) {
    for (const auto& pair : request.pairs)
        spawn_bytes_ += sizeof pair + pair.first.size() + pair.second.size();
    if (spawn_bytes_ > 16 * kLongestPmiMessage) throw ProtocolError("a spawn is longer than 16 MiB");
    spawn_.insert(spawn_.end(), request.pairs.begin(), request.pairs.end());
    if (request.number("spawnssofar") < request.number("totspawns")) return;
    spawn_bytes_ = 0;
    peer_.ask(*rank_, parse_spawn(std::exchange(spawn_, {})), [this, request, command](const Answer& answer) {
        reply(request, command, {{"jobid", job_.launch.pmi_name(answer.job)}},
              answer.done() ? nullptr : "spawn_failed");
    });
}

void PmiSession::reply(const PmiMessage& request, std::string command, Pairs pairs, const char* error) {
    PmiMessage message{request.version, std::move(command), {{"rc", error != nullptr ? "-1" : "0"}}};
    if (const auto thread = request.find("thrid")) message.pairs.emplace_back("thrid", *thread);
    if (error != nullptr) message.pairs.emplace_back(request.version == 1 ? "msg" : "errmsg", error);
    message.pairs.insert(message.pairs.end(), pairs.begin(), pairs.end());
    peer_.send(message.encode());
}

std::string PmiSession::appnum() const {
    return std::to_string(app_of(job_.apps, *rank_));
}

}  // namespace rankrun::launcher
