// Any report gives a bounded list of findings, whose texts are safe to print.
#include <cstdlib>

#include "inspect/nccl_report.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
    using namespace rankrun::launcher;
    const NcclReport report = parse_nccl_report({reinterpret_cast<const char*>(data), size});
    if (report.findings.size() > kMaxNcclFindings) std::abort();
    for (const NcclFinding& finding : report.findings) {
        if (finding.text.empty() || finding.text.find_first_of("\x1b\n") != std::string::npos) std::abort();
    }
    return 0;
}
