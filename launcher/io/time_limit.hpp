// A time limit for file operations that may hang. The caller blocks, so this is only for times when the event
// loop has nothing else to do.
#pragma once

#include <functional>
#include <future>
#include <thread>

#include "job/time.hpp"

namespace rankrun::launcher {

/// Returns the result of `work`, or false if it takes longer than `limit`. In that case `work` keeps running
/// on its thread, so everything that it uses must stay valid until the process exits.
inline bool succeeds_within(Duration limit, const std::function<bool()>& work) {
    std::packaged_task<bool()> task(work);
    std::future<bool> result = task.get_future();
    try {
        std::thread(std::move(task)).detach();
    } catch (const std::system_error&) {
        return work();  // no thread can be started at the process limit, so run it here
    }
    return result.wait_for(limit) == std::future_status::ready && result.get();
}

}  // namespace rankrun::launcher
