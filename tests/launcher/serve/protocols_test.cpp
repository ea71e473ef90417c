#include "catch.hpp"
#include "scripted_peer.hpp"
#include "serve/pmi/session.hpp"
#include "serve/pmix/parser.hpp"
#include "serve/rrun/session.hpp"

using namespace rankrun::launcher;

namespace {

struct PmiClient : ScriptedPeer {
    std::string say(const std::string& text) {
        for (const char& byte : text) session.receive({&byte, 1});
        return take();
    }
    PmiJob shared{job};
    PmiSession session{*this, shared, 1};
};

}  // namespace

TEST_CASE_METHOD(PmiClient, "PMI-1 requests may be cut anywhere") {
    CHECK(say("cmd=put kvsname=job key=k value=a b=c\ncmd=get kvsname=job key=k\n"
              "cmd=get key=PMI_process_mapping\ncmd=get key=absent\n") ==
          "cmd=put_result rc=0 msg=success\ncmd=get_result rc=0 msg=success value=a b=c\n"
          "cmd=get_result rc=0 msg=success value=(vector,(0,2,2),(2,1,1))\n"
          "cmd=get_result rc=-1 msg=key_not_found value=unknown\n");
    CHECK(shared.store.share(false) == std::vector<std::string>{"k", "a b=c"});
    CHECK(shared.store.share(true).size() == 2);
    CHECK(shared.store.share(true).empty());
}

TEST_CASE_METHOD(PmiClient, "PMI has limits") {
    CHECK_THAT(say("cmd=put key=k value=" + std::string(2000, 'x') + '\n'), ContainsSubstring("rc=-1"));
    CHECK_THROWS_WITH(session.receive("cmd=" + std::string(kLongestPmiMessage, 'x')),
                      ContainsSubstring("longer"));
}

TEST_CASE_METHOD(PmiClient, "a PMI-1 barrier may be for a part of the job") {
    say("cmd=barrier_in group=4,1:7\ncmd=barrier_in group=NODE:8\n");
    CHECK((barriers.at(0).first == std::vector{1, 4} && barriers.at(1).first == std::vector{0, 1}));
    release_all({});
    CHECK(take() == "cmd=barrier_out rc=0 tag=7\ncmd=barrier_out rc=0 tag=8\n");
    CHECK_THROWS_WITH(say("cmd=barrier_in group=0,2:7\n"), ContainsSubstring("leaves its caller out"));
}

TEST_CASE_METHOD(PmiClient, "a PMI-1 spawn is asked for once its last program has come") {
    const auto program = [](const std::string& name, const std::string& place) {
        return "mcmd=spawn\nnprocs=" + place + "\nexecname=" + name + "\ntotspawns=2\nspawnssofar=" + place +
               "\nargcnt=1\narg1=a b\n";
    };
    say(program("x", "1") + "preput_num=1\npreput_key_0=k\npreput_val_0=v\nendcmd\n");
    CHECK(questions.empty());
    say(program("y", "2") + "info_num=1\ninfo_key_0=wdir\ninfo_val_0=/\nendcmd\n");
    const auto& [apps, keys] = std::get<SpawnJob>(questions.at(0).first);
    CHECK((apps.at(0).command == std::vector<std::string>{"x", "a b"} && apps[0].size == 1));
    CHECK((apps.at(1).size == 2 && apps[1].folder == "/" && keys == std::vector<std::string>{"k", "v"}));
}

TEST_CASE_METHOD(PmiClient, "PMI-2 keeps semicolons, and names the thread that asked") {
    CHECK(say("29    cmd=kvs-put;key=k;value=a;;b;") == "26    cmd=kvs-put-response;rc=0;");
    CHECK(say("    26cmd=kvs-get;thrid=7;key=k;") ==
          "56    cmd=kvs-get-response;rc=0;thrid=7;found=TRUE;value=a;;b;");
}

TEST_CASE_METHOD(PmiClient, "a stranger on the PMI port must know an id, and cannot guess for long") {
    shared.ranks_by_id[77] = 1;
    const auto knock = [this](const char* text) { PmiSession(*this, shared, std::nullopt).receive(text); };
    CHECK_THROWS(knock("cmd=get key=k\n"));
    knock("cmd=initack pmiid=77\ncmd=get_appnum\n");
    CHECK_THAT(take(), ContainsSubstring("rank=1") && ContainsSubstring("appnum=1"));
    for (int guess = 0; guess < 1000; ++guess) CHECK_THROWS(knock("cmd=initack pmiid=1\n"));
    CHECK_THROWS(knock("cmd=initack pmiid=77\n"));
}

TEST_CASE_METHOD(ScriptedPeer, "rrun's protocol needs the token, and takes any bytes as a value") {
    const std::string token = "secret";
    for (const char* line : {"GET key=k timeout=1\n", "AUTH rank=0 nranks=5 token=guess\n",
                             "AUTH rank=2 nranks=5 token=secret\n", "AUTH rank=0 nranks=4 token=secret\n"}) {
        CHECK_THROWS(RrunSession(*this, job, token).receive(line));
        CHECK(take().starts_with("ERROR"));
    }
    RrunSession session(*this, job, token);
    for (const char& byte :
         std::string("AUTH rank=0 nranks=5 token=secret\nPUT key=k valuelen=3\na\nbSYNC\n"))
        session.receive({&byte, 1});
    CHECK(std::get<Publish>(questions.at(0).first).names.at(0).value == "a\nb");
    CHECK(barriers.size() == 1);
    CHECK_THROWS_WITH(session.receive("PUT key=k valuelen=-1\n"), ContainsSubstring("16 MiB"));
}

TEST_CASE("only a client that knows the namespace gets past the PMIx tap") {
    const auto request = [](const std::string& name) {
        const std::string body = std::string("native\0", 7) + name + std::string("\0\0\0\0\2", 5);
        const auto size = static_cast<std::uint32_t>(body.size());
        return std::string(8, '\xff').append(reinterpret_cast<const char*>(&size), 4).append(4, '\0') + body;
    };
    PmixParser parser("secret", 4);
    for (const char& byte : request("secret")) parser.read({&byte, 1});
    CHECK(parser.rank() == 2);
    CHECK_THROWS(PmixParser("secret", 4).read(request("guess")));
    CHECK_THROWS(PmixParser("secret", 4).read(std::string(64, 'x')));
}
