// The file backend. The participants first agree on a fresh subfolder, the "room" (file_rendezvous.hpp). Each
// round then goes through rank 0, using these files:
//
//     ROOM/ROUND.RANK    one participant's share; rank 0 removes it after reading it
//     ROOM/ROUND.all     the round's outcome; rank 0 removes it once everyone is in the next round
//
// In each round, rank 0 reads one file per participant. Every other rank writes one file and reads one.

#include <unistd.h>

#include <fmt/core.h>

#include "backends/backends.hpp"
#include "backends/file_rendezvous.hpp"
#include "os/files.hpp"

namespace rankrun::bootstrap {
namespace {

class FileTransport final : public Transport {
public:
    FileTransport(const Choice& choice, const Options& options)
        : meeting_(meet_in_folder(choice, options)),
          marker_(*meeting_.marker),
          self_(choice.place.value_or(Place{}).identity),
          member_(options.member),
          keep_files_(options.keep_files) {}

    Identity identity() const override { return self_; }

    std::vector<std::string> exchange(std::string share, const Wait& wait) override {
        ++round_;
        if (self_.rank != 0) {
            os::publish_file(share_file(self_.rank), share);
            return await_outcome(wait).take();
        }
        Outcome outcome = collect(std::move(share), wait);
        marker_.announce(round_, outcome);
        if (outcome.kind == Outcome::Kind::done) marker_.retract(round_ - 1);
        return outcome.take();
    }

private:
    std::filesystem::path share_file(int rank) const {
        return marker_.room() / fmt::format("{}.{}", round_, rank);
    }

    std::optional<std::string> read_share(int rank) const {
        return os::read_private_file(share_file(rank), 2 * kShareLimit);
    }

    Outcome left(int rank) const {
        return {
            Outcome::Kind::failure, fmt::format("{} {} left while others waited for it", member_, rank), {}};
    }

    Outcome absent(const std::vector<int>& missing, std::string_view limit) const {
        return absent_from(marker_.room().parent_path(), member_, missing, limit);
    }

    Outcome collect(std::string mine, const Wait& wait) const {
        Outcome outcome;
        outcome.shares.push_back(std::move(mine));
        for (int rank = 1; rank < self_.size;) {
            if (auto share = read_share(rank)) {
                outcome.shares.push_back(std::move(*share));
                if (!keep_files_) ::unlink(share_file(rank).c_str());
                ++rank;
            } else if (const auto limit = wait.goes_on() ? marker_.given_up(round_) : wait.limit()) {
                std::vector<int> missing{rank};
                while (++rank < self_.size) {
                    if (!read_share(rank)) missing.push_back(rank);
                }
                return absent(missing, *limit);
            } else if (!marker_.has_neighbour(meeting_.markers[rank])) {
                return left(rank);
            } else {
                wait.pause();
            }
        }
        return outcome;
    }

    Outcome await_outcome(const Wait& wait) const {
        if (auto outcome = poll_outcome(wait)) return std::move(*outcome);
        marker_.give_up(round_, wait);
        if (auto outcome = poll_outcome(wait.another(kDiagnosisTime))) return std::move(*outcome);
        return absent({0}, wait.limit());
    }

    std::optional<Outcome> poll_outcome(const Wait& wait) const {
        for (;; wait.pause()) {
            // Check for rank 0 before reading the outcome. In the other order, rank 0 could publish the
            // outcome and leave between the two checks.
            const bool present = marker_.has_neighbour(meeting_.markers.at(0));
            if (auto outcome = marker_.outcome(round_)) return outcome;
            if (!present) return left(0);
            if (!wait.goes_on()) return std::nullopt;
        }
    }

    FileRendezvous meeting_;
    const Marker& marker_;
    Identity self_;
    std::string member_;
    bool keep_files_;
    unsigned round_ = 0;
};

}  // namespace

Choice offer_file(const Situation& situation) {
    const bool given = !situation.options.directory.empty();
    std::string directory =
        given ? situation.options.directory : situation.environment.text("RANKRUN_COORD_DIR");
    if (directory.empty())
        return decline("it has no folder; set RANKRUN_COORD_DIR to one that all hosts share");
    return {.backend = "file",
            .reason = given ? "a folder was given" : "RANKRUN_COORD_DIR is set",
            .place = situation.required_place("file"),
            .directory = std::move(directory)};
}

std::unique_ptr<Transport> open_file(const Choice& choice, const Options& options) {
    return std::make_unique<FileTransport>(choice, options);
}

}  // namespace rankrun::bootstrap
