// The final flush before a communicator closes.
#pragma once

#include "session.hpp"

namespace rankrun::comm {

/// Waits until the data that was sent has left this process, except data for peers that are gone. Throws if
/// the deadline passes or the session has ended.
void flush_before_closing(Session& session, Deadline deadline);

}  // namespace rankrun::comm
