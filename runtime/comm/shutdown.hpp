// The last flush.
#pragma once

#include "session.hpp"

namespace rankrun::comm {

/// Gives what has been sent the time to leave this process, but none to peers that are gone.
/// Throws if the deadline passes or the session is over.
void flush_before_closing(Session& session, Deadline deadline);

}  // namespace rankrun::comm
