#include "ranks/output/line_folder.hpp"

#include <random>

#include "catch.hpp"
#include "job/rank_list.hpp"
#include "os/text.hpp"

namespace line_folder_test {

using namespace rankrun::launcher;

std::string folded(std::string_view text) {
    std::string output;
    LineFolder folder([&output](std::string_view bytes) { output += bytes; });
    folder.take(text);
    folder.flush();
    return output;
}

TEST_CASE("a common line waits for each rank's earlier lines") {
    CHECK(folded("[0] a\n[0] same\n[1] b\n[1] same\n[3] same\n") == "[0] a\n[1] b\n[0-1,3] same\n");
}

TEST_CASE("folded lines can be folded again") {
    CHECK(folded("[0-1] x\n[2-3] x\n[1:0] x\n") == "[0-3] x\n[1:0] x\n");
    CHECK(folded("2030-01-02 03:04:05.678 [0] x\n2030-01-02 03:04:05.999 [1] x\n") ==
          "2030-01-02 03:04:05.678 [0-1] x\n");
}

TEST_CASE("other text passes in its place") {
    const std::string text =
        GENERATE("rankrun: hello\n", "[warning] x\n", "[0] 5%\r[0] 9%\n", "[9-1] x\n", "[0] name? ", "\n");
    CHECK(folded("[0] x\n[1] x\n" + text) == "[0-1] x\n" + text);
}

TEST_CASE("no rank's lines are lost or reordered") {
    std::mt19937 random(GENERATE(range(0U, 20U)));
    std::map<int, std::string> written, shown;
    std::string text;
    for (int i = 0; i < 200; ++i) {
        const int rank = static_cast<int>(random() % 5);
        written[rank] += static_cast<char>('a' + random() % 4);
        text += '[' + std::to_string(rank) + "] " + written[rank].back() + '\n';
    }
    for (const std::string& line : rankrun::os::split(folded(text), '\n')) {
        const RankList ranks = RankList::parse("", line.substr(1, line.find(']') - 1));
        for (int rank = 0; rank < 5; ++rank) shown[rank].append(ranks.has({0, rank}) ? 1 : 0, line.back());
    }
    CHECK(shown == written);
}

}  // namespace line_folder_test
