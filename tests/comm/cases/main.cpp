#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <thread>

#include "case.hpp"

static auto& cases() {
    static std::map<std::string, void (*)(const Arguments&)> all;
    return all;
}

bool add_case(const char* name, void (*run)(const Arguments&)) {
    return cases().emplace(name, run).second;
}

void fail_at(const char* file, int line, const std::string& what) {
    std::fprintf(stderr, "%s:%d: %s\n", file, line, what.c_str());
    std::_Exit(99);
}

bool mentions(const std::exception& error, const std::string& text) {
    return std::string(error.what()).find(text) != std::string::npos;
}

void say(const std::string& line) {
    std::printf("%s\n", line.c_str());
    std::fflush(stdout);
}

void make_file(const std::string& name) {
    std::fclose(std::fopen(name.c_str(), "w"));
}

void await_file(const std::string& name) {
    const auto end = std::chrono::steady_clock::now() + 50s;
    while (access(name.c_str(), F_OK) != 0) {
        EXPECT(std::chrono::steady_clock::now() < end);
        std::this_thread::sleep_for(2ms);
    }
}

int rank_in_environment() {
    return std::atoi(std::getenv("RANKRUN_RANK"));
}

void die() {
    std::raise(SIGKILL);
    std::abort();
}

int main(int argc, char** argv) {
    try {
        cases().at(argv[1])({argv + 2, argv + argc});
    } catch (const Error& error) {
        std::fprintf(stderr, "uncaught: %s\n", error.what());
        return 98;
    }
    say("passed");
}
