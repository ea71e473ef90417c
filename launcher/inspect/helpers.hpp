// A rank's helpers are its other threads and its child processes. If the main thread waits for one of them,
// its stack ends at something like `join`, and the place of interest is in that helper. This file picks the
// helper, and does no I/O. Nothing says for certain which one a thread waits for, so it goes by appearances.
#pragma once

#include "inspect/folding.hpp"

namespace rankrun::launcher {

struct Helper {
    std::string name;
    bool is_process = false;
    Whereabouts where;
    bool is_stopped = false, holds_gil = false;
    bool has_woken = false;  ///< during the look
};

/// What a main thread may be waiting for.
enum class Awaited { nothing, loader, gil, thread, lock, child };
Awaited awaited_by(const Whereabouts& main, bool is_busy);

/// Returns the helper that holds the main thread up, or null. `helpers` must have the newest first.
const Helper* find_awaited(Awaited awaited, const std::vector<Helper>& helpers);
/// Returns a phrase such as "a DataLoader worker" or "thread prefetch".
std::string helper_text(Awaited awaited, const Helper& helper);

}  // namespace rankrun::launcher
