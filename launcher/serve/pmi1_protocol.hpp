// The PMI-1 wire protocol, as MPICH speaks it: one line a request, made of key=value words. No I/O happens
// here.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "job/layout.hpp"

namespace rankrun::launcher {

constexpr std::size_t kPmi1LongestLine = 8192;

/// One launcher's copy of the job's keys.
class Pmi1Store {
public:
    Pmi1Store(std::string name, const Layout& layout);

    const std::string& name() const { return name_; }
    int ranks() const { return ranks_; }
    /// False once this launcher's ranks have put more than the store may hold.
    bool put(std::string_view key, std::string_view value);
    const std::string* get(std::string_view key) const;

    /// Keys and values in turn: those put here since the last call, and those that a barrier brought.
    std::vector<std::string> take_new() { return std::exchange(new_, {}); }
    void merge(const std::vector<std::string>& pairs);

private:
    std::string name_;
    int ranks_;
    std::map<std::string, std::string, std::less<>> values_;
    std::vector<std::string> new_;
    std::size_t bytes_put_ = 0;
};

/// One rank's side of the conversation.
class Pmi1Session {
public:
    struct Outcome {
        std::string reply;
        bool entered_barrier = false;
        std::optional<int> abort_code;
    };

    /// Throws ProtocolError on a line that is too long, malformed or out of turn.
    Outcome receive(std::string_view bytes, Pmi1Store& store);
    /// The reply that ends its barrier.
    std::string_view leave_barrier();

    bool unfinalized() const { return initialized_; }

private:
    void answer(std::string_view line, Pmi1Store& store, Outcome& outcome);

    std::string partial_;
    bool initialized_ = false, in_barrier_ = false;
};

}  // namespace rankrun::launcher
