// Why a host could not be reached, from what ssh and the remote shell said.
#pragma once

#include <string>

namespace rankrun::launcher::ssh {

/// `code` is ssh's, and `program` rankrun's path. The result is the same for hosts that failed alike.
std::string diagnose(const std::string& said, int code, const std::string& program);

}  // namespace rankrun::launcher::ssh
