// Splitting shell text, which may be any file that a command names.
#include "cli/shell_words.hpp"

#include <random>

#include "catch.hpp"

namespace shell_words_test {

using namespace rankrun::launcher;
using Commands = std::vector<std::vector<std::string>>;

Commands commands_in(std::string_view text) {
    ShellState state{
        .variables = {{"A", "x y"}}, .folder = "here", .script_folder = "scripts", .arguments = {"1 2", "3"}};
    ShellWords reader(text, state);
    Commands commands;
    while (const auto words = reader.next_command()) {
        if (!words->empty()) commands.push_back(*words);
    }
    return commands;
}

TEST_CASE("shell text is split into commands and words") {
    CHECK(commands_in("a 'b c' d\\ e # f\r\ng \\\r\n h>i && j|k") ==
          Commands{{"a", "b c", "d e"}, {"g", "h"}, {"j"}, {"k"}});
    CHECK(commands_in(R"(a $A "$A" '$A' ${B:-c} $B "$@" $2)") ==
          Commands{{"a", "x", "y", "x y", "$A", "c", "$B", "1 2", "3", "3"}});
    CHECK(commands_in(R"sh("$(dirname "$0")/a" `pwd`/b $(date))sh") ==
          Commands{{"scripts/a", "here/b", "$?"}});
}

TEST_CASE("any text comes to an end, in no more commands than it has letters") {
    constexpr std::string_view kLetters = "aA0 \n\r\\'\"`$(){}<>&|;#@*:-=%/";
    std::mt19937 random(1);  // NOLINT(cert-msc*): the same texts in every run
    for (int round = 0; round < 20000; ++round) {
        std::string text(random() % 12, ' ');
        for (char& letter : text) letter = kLetters[random() % kLetters.size()];
        INFO(text);
        REQUIRE(commands_in(text).size() <= text.size());
    }
}

}  // namespace shell_words_test
