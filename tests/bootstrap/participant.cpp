// One participant of a job, for the bootstrap tests: `bootstrap-participant [NAME=VALUE...] STEP...`.
// It joins, takes the steps, and prints a line of JSON. The exit code tells the kind of an error.

#include <unistd.h>

#include <fmt/core.h>
#include <atomic>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>
#include <thread>

#include "rankrun/bootstrap.hpp"

namespace {

using namespace rankrun::bootstrap;
using rankrun::Error;

std::atomic<bool> interrupted = false;

void expect(bool condition, std::string_view what) {
    if (!condition) throw std::logic_error(fmt::format("wrong: {}", what));
}

void expect_refusal(const std::function<void()>& call, std::string_view words) {
    try {
        call();
    } catch (const Error& error) {
        expect(std::string_view(error.what()).find(words) != std::string_view::npos, error.what());
        return;
    }
    expect(false, fmt::format("no error about '{}'", words));
}

class Participant {
public:
    explicit Participant(std::map<std::string, std::string> settings) : settings_(std::move(settings)) {
        options_.backend = settings_["backend"];
        options_.directory = settings_["directory"];
        options_.address = settings_["address"];
        options_.token = settings_["token"];
        options_.keep_files = settings_.contains("keep");
        options_.timeout = Duration(number("timeout", 50000));
        options_.interrupted = [] { return interrupted.load(); };
        if (settings_.contains("member")) options_.member = settings_["member"];
        if (settings_.contains("rank")) options_.identity = {number("rank", 0), number("size", 1)};
        job_ = connect(options_);
    }

    void take(const std::string& step) {
        const std::map<std::string, std::function<void()>> steps{
            {"gather", [&] { gather(300); }},
            {"large", [&] { gather(1 << 20); }},
            {"barrier", [&] { job_->barrier(patience()); }},
            {"keys", [&] { keys(); }},
            {"rounds", [&] { rounds(); }},
            {"misuse", [&] { misuse(); }},
            {"again", [&] { again(); }},
            {"mismatch", [&] { chosen() ? job_->barrier() : gather(1); }},
            {"ready", [&] { std::ofstream(fmt::format("ready.{}", job_->rank())); }},
            {"stall", [&] { stall(); }},
            {"leave", [&] { left_ = chosen(); }},
        };
        if (!left_) steps.at(step)();
    }

    void report() const {
        fmt::print("{{\"backend\":\"{}\",\"rank\":{},\"size\":{}}}\n", job_->name(), job_->rank(),
                   job_->size());
        std::fflush(stdout);
    }

private:
    int number(const std::string& name, int otherwise) const {
        return settings_.contains(name) ? std::stoi(settings_.at(name)) : otherwise;
    }
    // The participant that misbehaves.
    bool chosen() const { return job_->rank() == number("who", -1); }
    // Everyone but "impatient", if there is such a one, would wait much longer.
    Duration patience() const {
        const bool hurried = number("impatient", job_->rank()) == job_->rank();
        return hurried ? Duration(number("patience", 50000)) : options_.timeout;
    }

    // Different for every rank, round and job, and with every kind of byte in it.
    Bytes value_of(int rank, std::size_t size) const {
        Bytes bytes(size);
        const int start = rank * 31 + round_ * 7 + number("salt", 0);
        for (std::size_t i = 0; i < size; ++i) bytes[i] = static_cast<std::byte>(start + i + i / 251);
        return bytes;
    }

    void gather(std::size_t size) {
        ++round_;
        const auto size_of = [&](int rank) { return rank % 3 == 2 ? 0 : size + rank; };
        const auto all = job_->allgather(value_of(job_->rank(), size_of(job_->rank())), patience());
        expect(std::ssize(all) == job_->size(), "the number of values");
        for (int rank = 0; rank < job_->size(); ++rank) {
            expect(all[rank] == value_of(rank, size_of(rank)), "a gathered value");
        }
    }

    void keys() {
        const std::array<std::string, 5> names{"plain", "", std::string("a\0/..\n\xff", 7), "pmix.job.size",
                                               std::string(5000, 'k')};
        for (const bool by_barrier : {true, false}) {  // the second time replaces every value
            ++round_;
            for (std::size_t i = 0; i < names.size(); ++i)
                job_->put(names[i], value_of(job_->rank(), i * 100));
            by_barrier ? job_->barrier() : void(job_->allgather({}));
            for (int rank = 0; rank < job_->size(); ++rank) {
                for (std::size_t i = 0; i < names.size(); ++i) {
                    expect(job_->get(rank, names[i]) == value_of(rank, i * 100), "a key's value");
                }
            }
        }
    }

    // Nobody may be past a barrier before the last one has made its file, whoever that is.
    void rounds() {
        for (int late = 0; late < std::min(job_->size(), 4); ++late) {
            const std::string file = fmt::format("arrived.{}.{}", number("salt", 0), ++round_);
            if (job_->rank() == late) {
                std::this_thread::sleep_for(Duration(10));
                std::ofstream{file};
            }
            job_->barrier();
            expect(std::filesystem::exists(file), "a barrier let someone through early");
            gather(8);
        }
    }

    void misuse() {
        expect_refusal([&] { job_->get(job_->size() - 1, "never\n"); }, "had not put 'never\\x0a'");
        expect_refusal([&] { job_->get(job_->size(), "plain"); }, "there is no rank");
        expect_refusal([&] { job_->get(-1, "plain"); }, "there is no rank");
        expect_refusal([&] { job_->put("huge", Bytes(3 << 20)); }, "over the 2 MiB");
        expect_refusal([&] { job_->allgather(Bytes(3 << 20)); }, "over the 2 MiB");
    }

    void again() {
        job_.reset();
        job_ = connect(options_);
    }

    void stall() const {
        while (chosen() && !interrupted && !std::filesystem::exists("go")) ::usleep(5000);
    }

    std::map<std::string, std::string> settings_;
    Options options_;
    std::unique_ptr<Backend> job_;
    int round_ = 0;
    bool left_ = false;
};

int fail(const std::exception& error, int code) {
    fmt::print(stderr, "{}\n", error.what());
    return code;
}

}  // namespace

int main(int argc, char** argv) try {
    std::signal(SIGUSR1, [](int) { interrupted = true; });
    std::map<std::string, std::string> settings;
    std::vector<std::string> steps;
    for (const std::string word : std::span(argv + 1, argc - 1)) {
        if (const auto equals = word.find('='); equals != std::string::npos) {
            settings[word.substr(0, equals)] = word.substr(equals + 1);
        } else {
            steps.push_back(word);
        }
    }
    Participant participant(settings);
    for (const std::string& step : steps) participant.take(step);
    participant.report();
    return 0;
} catch (const rankrun::Timeout& error) {
    return fail(error, 3);
} catch (const rankrun::Interrupted& error) {
    return fail(error, 4);
} catch (const Error& error) {
    return fail(error, 2);
} catch (const std::exception& error) {
    return fail(error, 1);
}
