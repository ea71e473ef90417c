#include "ranks/output/framing.hpp"

#include "catch.hpp"

namespace rankrun::launcher {

TEST_CASE("any bytes come out of their frames, wherever srun cuts those") {
    std::string bytes = "plain\n\n", frame;
    for (int byte = 0; byte < 256; ++byte) bytes += {static_cast<char>(byte), static_cast<char>(byte)};
    for (const std::string& text : {bytes, std::string("only\nlines\r\n")}) {
        make_frame(frame, text);
        std::erase(frame, '\n');
        for (std::size_t size = 1; size <= frame.size(); ++size) {
            FrameReader reader;
            std::string output;
            for (std::size_t at = 0; at < frame.size(); at += size)
                reader.take(frame.substr(at, size), output);
            reader.take("", output);
            reader.take("from slurmstepd", output);
            REQUIRE(output == text + "from slurmstepd\n");
        }
    }
}

}  // namespace rankrun::launcher
