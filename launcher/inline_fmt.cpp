// Compiles in the one function of fmt's that the launcher calls. Its shared library would bring libstdc++'s
// back, which costs more start-up time than anything else that the launcher loads.
#define FMT_HEADER_ONLY
#include <fmt/format.h>

namespace rankrun::launcher {

[[gnu::used]] std::string (*const kKeepVformat)(fmt::string_view, fmt::format_args) = &fmt::vformat;

}  // namespace rankrun::launcher
