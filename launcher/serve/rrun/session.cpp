#include "serve/rrun/session.hpp"

#include <fmt/core.h>
#include <nettle/memops.h>
#include <utility>

#include "os/environment.hpp"
#include "os/text.hpp"
#include "rankrun/error.hpp"

namespace rankrun::launcher {
namespace {

std::string field_of(const std::string& line, const std::string& name) {
    for (const std::string& word : os::split(line, ' ')) {
        if (word.starts_with(name + '=')) return word.substr(name.size() + 1);
    }
    return "";
}

long long number_of(const std::string& line, const std::string& name) {
    return os::parse_integer(field_of(line, name)).value_or(-1);
}

}  // namespace

void RrunSession::receive(std::string_view bytes) {
    while (!bytes.empty()) {
        if (awaited_ > 0) {
            const std::string_view piece = bytes.substr(0, awaited_);
            bytes.remove_prefix(piece.size());
            arriving_.value += piece;
            awaited_ -= piece.size();
            if (awaited_ == 0) put();
            continue;
        }
        const std::size_t end = bytes.find('\n');
        line_ += bytes.substr(0, end);
        if (line_.size() > kLongestRrunLine)
            throw ProtocolError(fmt::format("a line is longer than {} bytes", kLongestRrunLine));
        if (end == std::string_view::npos) return;
        bytes.remove_prefix(end + 1);
        if (rank_) {
            answer(std::exchange(line_, {}));
        } else {
            admit(std::exchange(line_, {}));
        }
    }
}

void RrunSession::admit(const std::string& line) {
    const std::string token = field_of(line, "token");
    const long long rank = number_of(line, "rank");
    const bool trusted = line.starts_with("AUTH ") && token.size() == token_.size() &&
                         memeql_sec(token.data(), token_.data(), token.size()) != 0;
    if (!trusted || !std::in_range<int>(rank) || !job_.node.holds(static_cast<int>(rank)) ||
        number_of(line, "nranks") != job_.launch.layout.ranks) {
        peer_.send(trusted ? "ERROR this is not the rank or the size that rankrun gave\n"
                           : "ERROR wrong token\n");
        throw ProtocolError("not a rank of this job");
    }
    rank_ = static_cast<int>(rank);
    peer_.send("OK\n");
}

void RrunSession::answer(const std::string& line) {
    if (line == "BARRIER" || line == "SYNC") {
        peer_.enter_barrier(*rank_, {}, line, [this] { peer_.send("OK\n"); });
    } else if (line.starts_with("PUT ")) {
        awaited_ = static_cast<std::size_t>(number_of(line, "valuelen"));
        if (awaited_ > kLongestRrunValue) throw ProtocolError("a value may be 16 MiB at most");
        arriving_.key = field_of(line, "key");
        if (awaited_ == 0) put();
    } else if (line.starts_with("GET ")) {
        const Duration limit(number_of(line, "timeout"));
        peer_.ask(*rank_, Lookup{scope(), {field_of(line, "key")}, limit > Duration() ? 1 : 0, limit},
                  [this](const Answer& answer) {
                      if (!answer.done()) return peer_.send("TIMEOUT\n");
                      const std::string& value = answer.names.at(0).value;
                      peer_.send(fmt::format("VALUE valuelen={}\n", value.size()) + value);
                  });
    } else if (!line.empty()) {
        peer_.send("ERROR the command is unknown\n");
    }
}

void RrunSession::put() {
    Name name = std::exchange(arriving_, {});
    if (rank_ != 0) return peer_.send("ERROR only rank 0 can put\n");
    peer_.ask(0, Publish{scope(), {std::move(name)}, Publish::Lifetime::job, true},
              [this](const Answer& answer) {
                  peer_.send(answer.done() ? "OK\n" : "ERROR the job's values may be 64 MiB at most\n");
              });
}

}  // namespace rankrun::launcher
