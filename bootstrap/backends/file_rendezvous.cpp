// Implements the file backend's rendezvous, which file_rendezvous.hpp describes. Rank 0 runs Joiner::host(),
// and every other rank runs Joiner::join().
#include "backends/file_rendezvous.hpp"

#include <unistd.h>

#include <fmt/core.h>
#include <algorithm>

#include "os/files.hpp"
#include "os/random.hpp"
#include "os/system_error.hpp"
#include "transport.hpp"
#include "wire/codec.hpp"
#include "wire/handshake.hpp"

namespace rankrun::bootstrap {
namespace {

using std::filesystem::path;

constexpr std::uint32_t kFileVersion = 1;
constexpr std::size_t kNoteLimit = 4096;
constexpr std::size_t kRoomDigits = 24;
// How long challenge() waits for another rank 0 to react. This covers several of a live rank 0's longest
// pauses between polls.
constexpr Duration kChallenge{250};

struct Call {
    std::uint32_t version = kFileVersion;
    std::string room;
    int levels = 0;
    void fields(auto& io) { io(version, room, levels); }
};

bool lists(const Outcome& outcome, const Marker& marker) {
    return std::find(outcome.shares.begin(), outcome.shares.end(), marker.name()) != outcome.shares.end();
}

// Parses the rank and job size from the name of a Marker's file, RANK-SIZE-NONCE.
std::optional<Identity> parse_marker(std::string_view name) {
    const auto first = name.find('-');
    const auto second = name.find('-', first + 1);
    if (second == std::string_view::npos) return std::nullopt;
    const auto rank = os::parse_integer(name.substr(0, first));
    const auto size = os::parse_integer(name.substr(first + 1, second - first - 1));
    if (!rank || !size || *rank < 0 || *rank >= *size || *size > kLargestJob) return std::nullopt;
    return Identity{static_cast<int>(*rank), static_cast<int>(*size)};
}

class Joiner {
public:
    Joiner(const Choice& choice, const Place& place, const Options& options)
        : options_(options),
          self_(place.identity),
          folder_((std::filesystem::absolute(choice.directory) / "").parent_path()),
          own_levels_(choice.own_levels),
          wait_(options.timeout, options.interrupted) {
        std::string name = "rankrun-" + options.member;
        if (!place.job.empty()) {
            name += '-';
            for (const unsigned char byte : wire::keyed_digest("", place.job).substr(0, 8)) {
                name += fmt::format("{:02x}", byte);
            }
        }
        call_file_ = folder_ / (name + ".call");
    }

    FileRendezvous host() {
        if (const auto earlier = read_call()) challenge(*earlier);
        Call call{.room = os::random_hex(kRoomDigits)};
        call.levels = std::max(own_levels_, os::make_private_folders(room_of(call) / "seats") - 2);
        auto marker = enter(call);
        os::publish_file(call_file_, wire::encode(call));

        Outcome outcome;
        try {
            outcome = gather(call, *marker);
        } catch (const Error& error) {
            conclude(call, *marker, failure(fmt::format("{} 0 left: {}", options_.member, error.what())));
            throw;
        }
        conclude(call, *marker, outcome);
        return {std::move(marker), outcome.take()};
    }

    FileRendezvous join() {
        require_writable();
        std::unique_ptr<Marker> marker;
        std::optional<Wait> diagnosis;
        while (true) {
            // Read the call file before the outcome. Rank 0 publishes a room's outcome before a later call
            // file can name another room, so this order never misses the outcome.
            const auto call = read_call();
            if (auto outcome = marker ? marker->outcome(0) : std::nullopt;
                outcome && lists(*outcome, *marker)) {
                return {std::move(marker), outcome->take()};
            }
            if (call && (!marker || marker->room() != room_of(*call))) marker = enter(*call);
            if (!diagnosis && !wait_.goes_on()) {
                if (!marker) break;
                marker->give_up(0, wait_);
                diagnosis = wait_.another(kDiagnosisTime);
            }
            if (diagnosis && !diagnosis->goes_on()) break;
            wait_.pause();
        }
        throw Timeout(absent_from(folder_, options_.member, {0}, wait_.limit()).message + oddity_);
    }

private:
    static Outcome failure(std::string message) { return {Outcome::Kind::failure, std::move(message), {}}; }

    Outcome clash(std::string_view sign) const {
        return failure(
            fmt::format("{} in {}: two jobs share that folder, or one was started wrongly; give each "
                        "job a folder of its own",
                        sign, folder_.string()));
    }

    Outcome twice(int rank) const {
        return clash(fmt::format("two processes are {} {}", options_.member, rank));
    }

    // Throws if the folder cannot be written. Rank 0 fails at once in such a folder and cannot tell the other
    // ranks, so each of them checks for itself.
    void require_writable() const {
        for (path folder = folder_; ::access(folder.c_str(), W_OK) != 0; folder = folder.parent_path()) {
            const int code = errno;
            if ((code != ENOENT && code != ESTALE) || !folder.has_relative_path())
                throw os::SystemError("cannot write in " + folder.string(), code);
        }
    }

    path room_of(const Call& call) const { return folder_ / ("rankrun-" + call.room); }

    std::unique_ptr<Marker> enter(const Call& call) const {
        return std::make_unique<Marker>(room_of(call), call.levels, self_, options_.keep_files);
    }

    // Reads the call file. An invalid one may be left over from a crashed run, so it is ignored here, and
    // only mentioned in the timeout message if no valid one appears.
    std::optional<Call> read_call() {
        const auto bytes = os::read_private_file(call_file_, kNoteLimit);
        if (!bytes) return std::nullopt;
        try {
            auto call = wire::decode<Call>(*bytes);
            if (call.version == kFileVersion && call.room.size() == kRoomDigits &&
                call.room.find_first_not_of("0123456789abcdef") == std::string::npos) {
                return call;
            }
        } catch (const ProtocolError&) {
            // Handled below, like any other invalid call file.
        }
        oddity_ = fmt::format("; {} is damaged or from another version of rankrun", call_file_.string());
        return std::nullopt;
    }

    // Joins another rank 0's room as a second rank 0. If the room's owner is alive, it fails its job and
    // publishes the error, which this function then throws.
    void challenge(const Call& other) const {
        const Marker marker(room_of(other), other.levels, self_, false);
        for (const Wait wait = wait_.another(kChallenge); wait.goes_on(); wait.pause()) {
            if (auto outcome = marker.outcome(0); outcome && lists(*outcome, marker)) outcome->take();
        }
    }

    Outcome gather(const Call& call, const Marker& marker) {
        for (;; wait_.pause()) {
            Outcome outcome;
            outcome.shares.resize(self_.size);
            for (std::string& name : os::list_folder(marker.room() / "seats")) {
                const auto who = parse_marker(name);
                if (!who) continue;
                if (who->size != self_.size) {
                    return clash(fmt::format("{0} {1} expects {2} {0}s and {0} 0 expects {3}",
                                             options_.member, who->rank, who->size, self_.size));
                }
                if (!outcome.shares[who->rank].empty()) return twice(who->rank);
                outcome.shares[who->rank] = std::move(name);
            }
            if (const auto current = read_call(); current && current->room != call.room) {
                challenge(*current);
                return twice(0);
            }

            std::vector<int> missing;
            for (int rank = 0; rank < self_.size; ++rank) {
                if (outcome.shares[rank].empty()) missing.push_back(rank);
            }
            if (missing.empty()) return outcome;
            const auto limit = wait_.goes_on() ? marker.given_up(0) : wait_.limit();
            if (limit) return absent_from(folder_, options_.member, missing, *limit);
        }
    }

    // Publishes the outcome of the rendezvous. The call file is removed first, so that a participant that
    // sees the outcome and connects again does not follow it to the old room.
    void conclude(const Call& call, const Marker& marker, Outcome outcome) {
        if (const auto current = read_call(); current && current->room == call.room)
            ::unlink(call_file_.c_str());
        if (outcome.kind != Outcome::Kind::done) outcome.shares = os::list_folder(marker.room() / "seats");
        marker.announce(0, outcome);
    }

    const Options& options_;
    Identity self_;
    path folder_, call_file_;
    int own_levels_;
    Wait wait_;
    std::string oddity_;
};

}  // namespace

Marker::Marker(path room, int levels, Identity self, bool keep_files)
    : room_(std::move(room)),
      levels_(levels),
      name_(fmt::format("{}-{}-{}", self.rank, self.size, os::random_hex(16))),
      keep_files_(keep_files) {
    // If the room no longer exists, its rank 0 is gone too, so the result can be ignored.
    os::make_marker(room_ / "seats" / name_);
}

Marker::~Marker() {
    if (keep_files_) return;
    ::unlink((room_ / "seats" / name_).c_str());
    if (::rmdir((room_ / "seats").c_str()) != 0) {
        ::unlink((room_ / "0.late").c_str());  // the room may belong to a crashed run
        return;
    }
    std::error_code ignored;
    std::filesystem::remove_all(room_, ignored);
    path folder = room_.parent_path();
    for (int level = 0; level < levels_ && ::rmdir(folder.c_str()) == 0; ++level)
        folder = folder.parent_path();
}

bool Marker::has_neighbour(const std::string& name) const {
    return os::read_private_file(room_ / "seats" / name, 0).has_value();
}

std::optional<Outcome> Marker::outcome(unsigned round) const {
    const auto bytes = os::read_private_file(room_ / fmt::format("{}.all", round), 2 * kRoundLimit);
    try {
        if (bytes) return wire::decode<Outcome>(*bytes);
    } catch (const ProtocolError&) {
        // In round 0, the file may be one that a crashed machine left half written, so ignore it.
        if (round > 0) throw;
    }
    return std::nullopt;
}

void Marker::announce(unsigned round, const Outcome& outcome) const {
    os::publish_file(room_ / fmt::format("{}.all", round), wire::encode(outcome));
}

void Marker::retract(unsigned round) const {
    if (!keep_files_) ::unlink((room_ / fmt::format("{}.all", round)).c_str());
}

void Marker::give_up(unsigned round, const Wait& wait) const {
    if (has_neighbour(name_)) os::publish_file(room_ / fmt::format("{}.late", round), wait.limit());
}

std::optional<std::string> Marker::given_up(unsigned round) const {
    return os::read_private_file(room_ / fmt::format("{}.late", round), kNoteLimit);
}

FileRendezvous meet_in_folder(const Choice& choice, const Options& options) {
    const Place place = choice.place.value_or(Place{});
    Joiner joiner(choice, place, options);
    return place.identity.rank == 0 ? joiner.host() : joiner.join();
}

Outcome absent_from(const path& folder, std::string_view member, const std::vector<int>& missing,
                    std::string_view limit) {
    return {Outcome::Kind::timeout,
            fmt::format("{} at {}; check that every {} is running and sees that folder",
                        never_arrived(member, missing, limit), folder.string(), member),
            {}};
}

}  // namespace rankrun::bootstrap
