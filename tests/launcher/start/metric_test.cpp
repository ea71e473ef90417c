// What --metric reads from a line of a benchmark's output.

#include "start/compare/metric.hpp"

#include "catch.hpp"

using rankrun::launcher::Metric;

TEST_CASE("a metric that captures a part of a number reads all of it") {
    const auto [line, value] = GENERATE(table<const char*, double>({
        {"900.5 MB", 900.5},
        {"9.0e+02 MB", 900},
        {"9E+02 MB", 900},
        {"2.5e-01 MB", 0.25},
        {"1.5e3 MB", 1500},
        {"0.9D+03 MB", 900},
        {"rate=-9.0e+02 MB", -900},
        {"run-9.0e+02 MB", 900},
    }));
    const char* const pattern = GENERATE(R"(([\d.]+) MB)", R"(^\D*?([\d.]+))");
    CAPTURE(line, pattern);
    CHECK(Metric(pattern).in(line) == std::vector{value});
}

TEST_CASE("a metric takes a dash that its pattern captures for a sign") {
    CHECK(Metric(R"(x(-[\d.]+))").in("x-9.0e+02") == std::vector{-900.0});
}

TEST_CASE("a metric does not take a hexadecimal id for a number with an exponent") {
    CHECK(Metric(R"(id (\d+))").in("id 12e5f") == std::vector{12.0});
}
