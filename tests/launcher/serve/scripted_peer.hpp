// A Peer that keeps what its session sends and asks, for the unit tests and the fuzzers.
#pragma once

#include <utility>

#include "serve/peer.hpp"
#include "serve/services.hpp"

struct ScriptedPeer : rankrun::launcher::Peer {
    using Request = rankrun::launcher::Request;
    using Answer = rankrun::launcher::Answer;

    void send(std::string_view bytes) override { sent += bytes; }
    void enter_barrier(int /*rank*/, const std::vector<int>& ranks, const std::string& /*tag*/,
                       std::function<void()> then) override {
        barriers.emplace_back(ranks, std::move(then));
    }
    void ask(int /*rank*/, Request request, std::function<void(const Answer&)> then) override {
        questions.emplace_back(std::move(request), std::move(then));
    }
    void abort(int /*rank*/, int /*status*/, const std::string& /*message*/) override {}

    std::string take() { return std::exchange(sent, {}); }
    void release_all(const Answer& answer) {
        for (const auto& [ranks, then] : std::exchange(barriers, {})) then();
        for (const auto& [request, then] : std::exchange(questions, {})) then(answer);
    }

    std::string sent;
    std::vector<std::pair<std::vector<int>, std::function<void()>>> barriers;
    std::vector<std::pair<Request, std::function<void(const Answer&)>>> questions;

    // Five ranks on three nodes, seen from the first.
    rankrun::launcher::Launch launch{
        .layout = {5,
                   3,
                   {{.ranks = 2},
                    {.launcher = 1, .node_rank = 1, .first_rank = 2, .ranks = 2},
                    {.launcher = 2, .node_rank = 2, .first_rank = 4, .ranks = 1}}}};
    std::vector<rankrun::launcher::App> apps{{.size = 1}, {}};
    rankrun::launcher::ServedJob job{launch, launch.layout.nodes[0], apps};
};
