#include "direct_modex.hpp"

#include <fmt/core.h>
#include <memory>

#include "backends/pmix_client.hpp"

namespace rankrun::comm {
namespace {

void run_pmix(std::function<void()> work, const bootstrap::Options& options, const char* what) {
    const bootstrap::Wait wait(options.timeout, options.interrupted);
    if (!bootstrap::pmix::run(std::move(work), wait))
        throw Timeout(fmt::format("{} did not come within {}", what, wait.limit()));
}

}  // namespace

AddressOf deposit_address(const std::string& own, const bootstrap::Options& options) {
    const std::string key = fmt::format("rankrun.address.{}", bootstrap::pmix::next_round());
    const auto deposit = [key, own] {
        bootstrap::pmix::publish(key, own);
        bootstrap::pmix::fence(false);
    };
    run_pmix(deposit, options, "the other ranks");
    return [key, options](int peer) {
        const auto address = std::make_shared<std::string>();
        run_pmix([=] { *address = bootstrap::pmix::fetch(peer, key); }, options, "its address");
        return *address;
    };
}

}  // namespace rankrun::comm
