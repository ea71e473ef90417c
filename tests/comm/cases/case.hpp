// A case is what every rank of a test's job runs: `comm-case NAME [ARGUMENTS...]`. A rank that gets
// to its end prints "passed"; one whose expectation fails says where, and exits 99.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include <rankrun/communicator.hpp>

using namespace rankrun;
using namespace std::chrono_literals;

using Arguments = std::vector<std::string>;
bool add_case(const char* name, void (*run)(const Arguments&));

#define RANK_CASE(name)                                        \
    static void name(const Arguments& arguments);              \
    static const bool name##_is_added = add_case(#name, name); \
    static void name([[maybe_unused]] const Arguments& arguments)

[[noreturn]] void fail_at(const char* file, int line, const std::string& what);

#define EXPECT(...) ((__VA_ARGS__) ? void() : fail_at(__FILE__, __LINE__, #__VA_ARGS__))

/// Evaluates to the exception.
#define EXPECT_THROWS(Type, ...)                                                        \
    [&]() -> Type {                                                                     \
        try {                                                                           \
            (void)(__VA_ARGS__);                                                        \
        } catch (const Type& error) {                                                   \
            return error;                                                               \
        } catch (const std::exception& error) {                                         \
            fail_at(__FILE__, __LINE__, std::string("not " #Type ": ") + error.what()); \
        }                                                                               \
        fail_at(__FILE__, __LINE__, "no " #Type " from " #__VA_ARGS__);                 \
    }()

bool mentions(const std::exception& error, const std::string& text);
/// Prints a line at once.
void say(const std::string& line);
/// For ranks to wait for each other, or for the test, outside the library.
void make_file(const std::string& name);
void await_file(const std::string& name);
/// RANKRUN_RANK, for what a rank does before it connects.
int rank_in_environment();
[[noreturn]] void die();

/// Too long for UCX to send before the receive is posted.
constexpr std::size_t kLongMessage = std::size_t{4} << 20;
