// Folds several stack samples of a process into one short description of where it is. This does no I/O.
//
// Libraries such as MPI spin while they wait, so the frames inside a call to such a library are dropped. The
// remaining frames of the samples are then compared. The result is the frames that they share, and the
// process counts as moving if the samples differ.
#pragma once

#include "inspect/snapshot.hpp"
#include "job/queries.hpp"

namespace rankrun::launcher {

/// Returns a symbol as its author wrote it, without parameters, template arguments or compiler suffixes.
std::string plain_name(const std::string& symbol);

constexpr const char* kWaitingForGil = "waiting for the GIL";

/// One sample.
struct Folded {
    Stack frames;
    Wait wait = Wait::nothing;
    std::uint64_t fingerprint = 0;  ///< see RankLook::fingerprint
    std::string system_call;        ///< the function of the system's libraries that it is in, if any
    bool is_numeric = false;        ///< it is in a library such as PyTorch or BLAS
    bool awaits_gil = false;
};

/// What all samples of a thread have in common.
struct Whereabouts {
    Stack frames;
    bool moving = false;
    bool waits = false;  ///< see StackGroup::waits
    bool polls = false;  ///< it waits in a loop of the program's own, around a call such as MPI_Test
    int paths = 0;       ///< how many different chains of functions the samples were in
};

/// Removes the frames that call `main` or a thread's function.
void drop_start_up(Stack& frames);
/// `frames` must not be empty.
Folded fold_native(Stack frames);
bool is_condition_wait(const Folded& sample);
Whereabouts whereabouts_of(const std::vector<Folded>& samples);
/// Combines samples of both kinds. Either list may be empty, and so may any stack in them.
Whereabouts fold(const std::vector<Stack>& native, const std::vector<Stack>& python);

/// Whether a frame belongs to a shared library or an installed Python package, rather than to the program.
bool is_library_code(const Frame& frame);
std::string frame_text(const Frame& frame, bool innermost);
std::vector<std::string> frame_texts(const Stack& frames);

}  // namespace rankrun::launcher
