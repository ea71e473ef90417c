#include "cli/options.hpp"

#include <csignal>

#include "catch.hpp"

using namespace rankrun::launcher;
using Words = std::vector<std::string>;

TEST_CASE("everything from the program's name on is the program's") {
    const Words command{"app", "-n", "7", "--help", "", "[a,b]", "--", "-x"};
    for (Words words : {Words{"-n", "2"}, Words{"-vn2", "--"}, Words{"-x", "A=[1,2]", "-n", "2"}}) {
        words.insert(words.end(), command.begin(), command.end());
        const Options options = parse_options(words);
        CHECK(options.command == command);
        CHECK(options.layout.ranks == 2);
    }
    CHECK(parse_options({"--", "-odd"}).command == Words{"-odd"});
}

TEST_CASE("values reach the options as typed") {
    const Options options =
        parse_options({"-np", "6", "-x", "A=[1,2]", "--set-env=B==", "-x", "C=", "--srun-arg", "--mpi=none",
                       "--srun-arg=-v", "-g", "0, 1", "--save-signal", "sigusr2", "app"});
    CHECK(options.layout.total == 6);
    CHECK(options.setting("A") == "[1,2]");
    CHECK(options.setting("B") == "=");
    CHECK(options.settings.at(2).value == "");
    CHECK(options.start.srun_arguments == Words{"--mpi=none", "-v"});
    CHECK(options.placement.gpus == "0, 1");
    CHECK(options.failure.save_signal == SIGUSR2);
    CHECK(parse_options({"--srun-arg", "[a,b]", "app"}).start.srun_arguments == Words{"[a,b]"});
}

TEST_CASE("short options with their values attached are not taken for mistyped long ones") {
    const Options options = parse_options({"-dreport", "-ngpu", "-xquiet=1", "-g0", "-vq", "app"});
    CHECK((options.rendezvous.folder == "report" && options.layout.rank_per_gpu &&
           options.setting("quiet") == "1" && options.verbosity.quiet));
}

TEST_CASE("durations") {
    CHECK(parse_duration("", "500ms") == Duration(500));
    CHECK(parse_duration("", "1.5") == Duration(1500));
    CHECK(parse_duration("", "5m") == Duration(300000));
    CHECK(parse_duration("", "0.0001") == Duration(1));
    CHECK(parse_duration("", "1h30m") == std::chrono::minutes(90));
    CHECK(parse_duration("", "2d1s5ms") == Duration(172801005));
    CHECK(parse_duration("", "1:30") == std::chrono::seconds(90));
    CHECK(parse_duration("", "1:00:00") == std::chrono::hours(1));
    CHECK(parse_duration("", "2-3") == std::chrono::hours(51));
    CHECK(parse_duration("", "2-00:30") == std::chrono::minutes(2910));
    CHECK(parse_duration("", "2-00:00:01") == std::chrono::seconds(172801));
    for (const char* const bad :
         {"1h30", "30m1h", "1m1m", "1:", ":1", "1:2:3:4", "1:2-3", "1-2-3", "1:30m", "366d"}) {
        CHECK_THROWS_WITH(parse_duration("--grace", bad), ContainsSubstring("--grace takes a duration"));
    }
    for (const char* const bad : {"", "s", "-1", "nan", "inf", "1e3", "5 m", "5min", "99999999999999h"}) {
        CHECK_THROWS_WITH(parse_duration("--grace", bad), ContainsSubstring("--grace takes a duration"));
    }
}

TEST_CASE("options that clash are named") {
    const auto refused = [](Words words, const char* cause) {
        words.emplace_back("app");
        CHECK_THROWS_WITH(parse_options(words), ContainsSubstring(cause));
    };
    refused({"-n", "2", "--total", "4"}, "give one of them");
    refused({"--node-rank", "0"}, "needs -N");
    refused({"-N", "2", "--node-rank", "2"}, "below -N 2");
    refused({"--json"}, "needs --dry-run");
    refused({"--bind-to", "none", "--bind-to", "cpu"}, "--bind-to none");
    refused({"--bind-to", "board"}, "cpu|memory|network|all|none");
    refused({"--slurm", "--file-backend"}, "choose one");
    refused({"--coord-addr", "host"}, "HOST:PORT");
    refused({"--report="}, "empty value");
    refused({"-x", "=1"}, "VAR=VALUE");
    refused({"--save-signal", "NOPE"}, "NOPE");
}
