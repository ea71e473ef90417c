// What a rank asks of the hub and waits for: names, and more ranks. Each Question gets one Answer, unless its
// rank or its attempt ends first. Change kLinkVersion with any of these.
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
    /// Until what ends. Those that last until the first read queue up under one key.
    enum class Lifetime : std::uint8_t { attempt, first_read, process, job };

    std::string scope;  ///< a name is found only in the scope that it was published in
    std::vector<Name> names;
    Lifetime lifetime = Lifetime::attempt;
    bool replaces = false;  ///< else a key that is taken is refused
    void fields(auto& io) { io(scope, names, lifetime, replaces); }
};

struct Lookup {
    std::string scope;
    std::vector<std::string> keys;
    int awaited = 0;    ///< how many of them to wait for
    Duration limit{0};  ///< on that; 0 if the rank is prepared to wait as long as it lives
    void fields(auto& io) { io(scope, keys, awaited, limit); }
};

struct Unpublish {
    std::string scope;
    std::vector<std::string> keys;  ///< empty for all of the rank's own
    void fields(auto& io) { io(scope, keys); }
};

struct SpawnJob {
    std::vector<App> apps;
    std::vector<std::string> keys;  ///< and values, in turn, which its ranks find over PMI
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
    std::vector<Name> names;  ///< those found
    int job = 0;              ///< the one spawned

    bool done() const { return result == Result::done; }
    void fields(auto& io) { io(id, result, names, job); }
};

}  // namespace rankrun::launcher
