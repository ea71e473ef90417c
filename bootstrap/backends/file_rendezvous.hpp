// The rendezvous of the file backend: how a job's participants find each other in a shared folder that may
// also hold files of other runs. Rank 0 creates a subfolder with a random name, the "room", and advertises it
// in the "call file". Each participant joins by creating a marker file there (class Marker).
//
//     FOLDER/rankrun-MEMBER[-JOB].call     the call file; it names the room until everyone has joined
//     FOLDER/rankrun-ROOM/seats/R-N-NONCE  the marker file of rank R of N
//     FOLDER/rankrun-ROOM/0.all            rank 0's outcome, which lists every marker file that it saw
//
// Stale files mislead nobody. Rank 0 trusts the marker files because the room is new. Every other rank trusts
// an outcome only if it lists that rank's nonce, and until then joins whichever room the call file names. The
// last participant to leave removes the room.
//
// Accepted race: if two jobs with the same JOB start at the same time, they show up as two marker files for
// one rank, and both fail. But if one job is complete before the other's rank 0 arrives, only the ranks that
// are left over notice the clash.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "backends/outcome.hpp"
#include "choice.hpp"
#include "wait.hpp"

namespace rankrun::bootstrap {

/// One participant's presence in a room: a marker file that the constructor creates and the destructor
/// removes.
class Marker {
public:
    /// When the room is removed, up to `levels` of its parent folders are removed too, if they are empty.
    Marker(std::filesystem::path room, int levels, Identity self, bool keep_files);
    Marker(const Marker&) = delete;
    Marker& operator=(const Marker&) = delete;
    ~Marker();

    const std::filesystem::path& room() const { return room_; }
    const std::string& name() const { return name_; }
    /// Returns whether the participant whose marker file has that name is still in the room.
    bool has_neighbour(const std::string& name) const;

    /// Returns the outcome of a round, or nothing if rank 0 has not published it yet.
    std::optional<Outcome> outcome(unsigned round) const;
    void announce(unsigned round, const Outcome& outcome) const;
    /// Removes an outcome that everyone has read.
    void retract(unsigned round) const;

    /// Tells rank 0 that this participant has timed out. Rank 0 answers with an outcome that names the
    /// missing participants.
    void give_up(unsigned round, const Wait& wait) const;
    /// If a participant has timed out in this round, returns its time limit as text, such as "30 s".
    std::optional<std::string> given_up(unsigned round) const;

private:
    std::filesystem::path room_;
    int levels_;
    std::string name_;
    bool keep_files_;
};

struct FileRendezvous {
    std::unique_ptr<Marker> marker;
    std::vector<std::string> markers;  ///< the names of all marker files, in rank order
};

/// Waits until every participant of the job has joined the same room. This counts as round 0.
FileRendezvous meet_in_folder(const Choice& choice, const Options& options);

/// Returns the timeout outcome for a job whose `missing` participants never arrived in `folder`.
Outcome absent_from(const std::filesystem::path& folder, std::string_view member,
                    const std::vector<int>& missing, std::string_view limit);

}  // namespace rankrun::bootstrap
