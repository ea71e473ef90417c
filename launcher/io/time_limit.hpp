// For work on files that may never return, at a moment when the event loop has nothing else to do.
#pragma once

#include <functional>
#include <future>
#include <thread>

#include "job/time.hpp"

namespace rankrun::launcher {

/// The result of `work`, or false if it takes longer than `limit`. It then goes on, so what it uses must last
/// until the process exits.
inline bool succeeds_within(Duration limit, const std::function<bool()>& work) {
    std::packaged_task<bool()> task(work);
    std::future<bool> result = task.get_future();
    try {
        std::thread(std::move(task)).detach();
    } catch (const std::system_error&) {
        return work();  // at the limit on processes
    }
    return result.wait_for(limit) == std::future_status::ready && result.get();
}

}  // namespace rankrun::launcher
