#include "start/job_transfer.hpp"

#include <fmt/core.h>
#include <nettle/base16.h>

#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

// An environment variable holds at most 128 KiB, so the job is split across numbered variables.
constexpr const char* kSpecVariable = "RANKRUN_RELAYED_JOB_";
constexpr std::size_t kSpecPiece = 32768;
// Hexadecimal doubles this size, and the result must fit in 2 MiB.
constexpr std::size_t kLargestSpec = std::size_t{768} << 10;

}  // namespace

std::string to_hex(std::string_view bytes) {
    std::string text(BASE16_ENCODE_LENGTH(bytes.size()), '\0');
    base16_encode_update(text.data(), bytes.size(), reinterpret_cast<const std::uint8_t*>(bytes.data()));
    return text;
}

std::string from_hex(std::string_view text) {
    std::string bytes(BASE16_DECODE_LENGTH(text.size()), '\0');
    std::size_t size = bytes.size();
    base16_decode_ctx context{};
    base16_decode_init(&context);
    const bool whole = base16_decode_update(&context, &size, reinterpret_cast<std::uint8_t*>(bytes.data()),
                                            text.size(), text.data()) != 0;
    return bytes.substr(0, whole ? size : 0);
}

void put_job(os::Environment& environment, const JobSpec& spec) {
    const std::string bytes = wire::encode(spec);
    if (bytes.size() > kLargestSpec)
        throw Error(
            fmt::format("the job's commands and settings take {} KiB, and at most {} KiB can be passed on; "
                        "let the program read them from a file",
                        bytes.size() >> 10, kLargestSpec >> 10));
    for (std::size_t at = 0; at < bytes.size(); at += kSpecPiece)
        environment.set(kSpecVariable + std::to_string(at / kSpecPiece),
                        to_hex(std::string_view(bytes).substr(at, kSpecPiece)));
}

JobSpec take_job(os::Environment& environment) {
    std::string text;
    for (int piece = 0; environment.has(kSpecVariable + std::to_string(piece)); ++piece) {
        text += environment.text(kSpecVariable + std::to_string(piece));
        environment.erase(kSpecVariable + std::to_string(piece));
    }
    const std::string bytes = from_hex(text);
    if (bytes.empty()) throw Error("the job did not reach this launcher; srun must export the environment");
    return wire::decode<JobSpec>(bytes);
}

}  // namespace rankrun::launcher
