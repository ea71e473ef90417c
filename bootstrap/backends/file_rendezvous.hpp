// How the participants of a job find each other in a shared folder that may hold other runs' files.
//
//     FOLDER/rankrun-MEMBER[-JOB].call     rank 0 names a fresh room here, until everyone has come
//     FOLDER/rankrun-ROOM/seats/R-N-NONCE  rank R of N is in the room
//     FOLDER/rankrun-ROOM/0.all            rank 0's outcome, with every seat that it saw
//
// Rank 0 believes a seat because the room is new. The others believe an outcome because it holds their nonce,
// and until then follow the call wherever it points. Whoever leaves the room last removes it.
//
// Two jobs that have the same JOB and meet at the same time show up as two seats for one rank, and both fail.
// If one of them is complete before the other's rank 0 has come, only the ranks left over can tell.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "backends/outcome.hpp"
#include "choice.hpp"
#include "wait.hpp"

namespace rankrun::bootstrap {

/// One participant's place in a room, given up on destruction.
class Seat {
public:
    /// `levels` folders above the room go with it, if they are empty by then.
    Seat(std::filesystem::path room, int levels, Identity self, bool keep_files);
    Seat(const Seat&) = delete;
    Seat& operator=(const Seat&) = delete;
    ~Seat();

    const std::filesystem::path& room() const { return room_; }
    const std::string& name() const { return name_; }
    /// Whether the seat of that name is still taken.
    bool has_neighbour(const std::string& name) const;

    /// Rank 0's outcome of a round, once it is there.
    std::optional<Outcome> outcome(unsigned round) const;
    void announce(unsigned round, const Outcome& outcome) const;
    /// Removes an outcome that everyone has read.
    void retract(unsigned round) const;

    /// Tells rank 0 that this participant's time is up, and so asks it who is missing.
    void give_up(unsigned round, const Wait& wait) const;
    /// The time limit of a participant that has given up on this round, in words.
    std::optional<std::string> given_up(unsigned round) const;

private:
    std::filesystem::path room_;
    int levels_;
    std::string name_;
    bool keep_files_;
};

struct FileRendezvous {
    std::unique_ptr<Seat> seat;
    std::vector<std::string> seats;  ///< everyone's, in rank order
};

/// Waits until the whole job is in one room. This is round 0.
FileRendezvous meet_in_folder(const Choice& choice, const Options& options);

/// The time-out of a job whose `missing` participants never came to `folder`.
Outcome absent_from(const std::filesystem::path& folder, std::string_view member,
                    const std::vector<int>& missing, std::string_view limit);

}  // namespace rankrun::bootstrap
