// Requests that a rank sends to the hub and waits on: publishing and looking up names, and spawning jobs.
// Each Question gets one Answer, unless its rank or its attempt ends first. Change kLinkVersion
// (link/messages.hpp) whenever one of these types changes.
#pragma once

#include <cstdint>
#include <variant>

#include "job/app.hpp"
#include "job/proc_id.hpp"
#include "job/time.hpp"

namespace rankrun::launcher {

struct Name {
    std::string key, value;
    ProcId owner;  ///< filled in by the hub
    void fields(auto& io) { io(key, value, owner); }
};

struct Publish {
    /// How long a name stays published. Several `first_read` names can be queued under one key.
    enum class Lifetime : std::uint8_t { attempt, first_read, process, job };

    std::string scope;  ///< a name is found only in the scope that it was published in
    std::vector<Name> names;
    Lifetime lifetime = Lifetime::attempt;
    bool replaces = false;  ///< overwrite an existing key, instead of refusing the request
    void fields(auto& io) { io(scope, names, lifetime, replaces); }
};

struct Lookup {
    std::string scope;
    std::vector<std::string> keys;
    int awaited = 0;    ///< how many of the keys to wait for
    Duration limit{0};  ///< how long to wait for them; 0 for as long as the rank lives
    void fields(auto& io) { io(scope, keys, awaited, limit); }
};

struct Unpublish {
    std::string scope;
    std::vector<std::string> keys;  ///< empty for all keys that the rank has published
    void fields(auto& io) { io(scope, keys); }
};

struct SpawnJob {
    std::vector<App> apps;
    std::vector<std::string> keys;  ///< alternating keys and values, which the new ranks can read through PMI
    void fields(auto& io) { io(apps, keys); }
};

using Request = std::variant<Publish, Lookup, Unpublish, SpawnJob>;

struct Question {
    std::uint64_t id = 0;
    ProcId asker;
    Request request;
    void fields(auto& io) { io(id, asker, request); }
};

struct Answer {
    enum class Result : std::uint8_t { done, not_found, timed_out, taken, refused };

    std::uint64_t id = 0;
    Result result = Result::done;
    std::vector<Name> names;  ///< the names that a Lookup found
    int job = 0;              ///< the number of the job that a SpawnJob started

    bool done() const { return result == Result::done; }
    void fields(auto& io) { io(id, result, names, job); }
};

}  // namespace rankrun::launcher
