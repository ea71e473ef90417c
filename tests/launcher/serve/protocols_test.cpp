#include "catch.hpp"
#include "hub/layout.hpp"
#include "serve/pmi1_protocol.hpp"
#include "serve/pmix/tap.hpp"

using namespace rankrun::launcher;

TEST_CASE("PMI-1 requests may be cut anywhere") {
    Pmi1Store store("job", lay_out({{0, "a", "a", 2}, {1, "b", "b", 2}, {2, "c", "c", 1}}, {}));
    Pmi1Session session;
    std::string replies;
    for (const char& byte : std::string("cmd=put kvsname=job key=k value=a b=c\ncmd=get kvsname=job key=k\n"
                                        "cmd=get key=PMI_process_mapping\ncmd=get key=absent\n")) {
        replies += session.receive({&byte, 1}, store).reply;
    }
    CHECK(replies ==
          "cmd=put_result rc=0 msg=success\ncmd=get_result rc=0 msg=success value=a b=c\n"
          "cmd=get_result rc=0 msg=success value=(vector,(0,2,2),(2,1,1))\n"
          "cmd=get_result rc=-1 msg=key_not_found value=unknown\n");
    CHECK(store.take_new() == std::vector<std::string>{"k", "a b=c"});
}

TEST_CASE("PMI-1 has limits") {
    Pmi1Store store("job", {});
    Pmi1Session session;
    SECTION("on a line") {
        CHECK_THROWS_WITH(session.receive(std::string(kPmi1LongestLine + 1, 'x'), store),
                          ContainsSubstring("longer"));
    }
    SECTION("on a value") {
        const std::string put = "cmd=put key=k value=" + std::string(2000, 'x') + '\n';
        CHECK_THAT(session.receive(put, store).reply, ContainsSubstring("rc=-1"));
    }
    SECTION("on barriers") {
        CHECK_THROWS(session.receive("cmd=barrier_in\ncmd=barrier_in\n", store));
    }
}

TEST_CASE("only a client that knows the namespace gets past the PMIx tap") {
    const auto request = [](const std::string& name) {
        const std::string body = std::string("native\0", 7) + name + std::string("\0\0\0\0\2", 5);
        const auto size = static_cast<std::uint32_t>(body.size());
        return std::string(8, '\xff').append(reinterpret_cast<const char*>(&size), 4).append(4, '\0') + body;
    };
    PmixTap tap("secret", 4);
    for (const char& byte : request("secret")) tap.read({&byte, 1});
    CHECK(tap.rank() == 2);
    CHECK_THROWS(PmixTap("secret", 4).read(request("guess")));
    CHECK_THROWS(PmixTap("secret", 4).read(std::string(64, 'x')));
}
