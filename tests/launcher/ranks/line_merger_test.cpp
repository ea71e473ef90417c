#include "ranks/output/line_merger.hpp"

#include "catch.hpp"

using rankrun::launcher::LineMerger;

TEST_CASE("other ranks' lines wait for a line that was shown early") {
    const bool tagged = GENERATE(false, true);
    std::string out;
    LineMerger merger(tagged, [&out](std::string_view bytes) { out += bytes; });
    merger.fragment({0, 1}, "a");
    merger.lines({1, 1}, "x\ny\n");
    CHECK(out == (tagged ? "[0] a" : "a"));

    SECTION("until it ends") {
        merger.lines({0, 1}, "b\nc\n");
        CHECK(out == (tagged ? "[0] ab\n[0] c\n[1] x\n[1] y\n" : "ab\nc\nx\ny\n"));
    }
    SECTION("or they are released") {
        merger.release();
        merger.lines({0, 1}, "b\n");
        CHECK(out == (tagged ? "[0] a\n[1] x\n[1] y\n[0] b\n" : "ax\ny\nb\n"));
    }
    SECTION("or too much waits") {
        merger.lines({1, 1}, std::string(2 << 20, '\n'));
        CHECK_FALSE(merger.lines_wait());
    }
}

TEST_CASE("a progress bar keeps nobody waiting, and rankrun's words start a line") {
    std::string out;
    LineMerger merger(false, [&out](std::string_view bytes) { out += bytes; });
    merger.fragment({0, 2}, "\r5%");
    CHECK(merger.may_write({1, 1}));
    merger.announce("rankrun: stop\n");
    CHECK(out == "\r5%\nrankrun: stop\n");
}
