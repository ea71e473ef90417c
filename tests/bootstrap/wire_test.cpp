#include "catch.hpp"
#include "wire/codec.hpp"
#include "wire/frames.hpp"
#include "wire/handshake.hpp"

namespace {

using namespace rankrun::wire;
using namespace std::string_literals;
using rankrun::ProtocolError;

struct Nothing {};
struct Sample {
    std::int16_t number = 0;
    std::vector<std::string> texts;
    std::variant<Nothing, bool> choice;
    void fields(auto& io) { io(number, texts, choice); }
};

Handshake client(const char* token = "secret", const char* version = "1", const char* service = "store") {
    return {Handshake::Role::client, service, version, token};
}

Handshake server() {
    return {Handshake::Role::server, "store", "1", "secret"};
}

// Everything that was said.
std::vector<std::string> converse(Handshake& first, Handshake& second) {
    std::vector<std::string> said{first.greeting()};
    while (const auto answer = (said.size() % 2 == 1 ? second : first).receive(said.back())) {
        said.push_back(*answer);
    }
    return said;
}

}  // namespace

TEST_CASE("a message has fixed bytes, and only those decode") {
    const std::string bytes = "\xfe\xff\1\0\0\0\2\0\0\0a\0\1\1"s;
    CHECK(encode(Sample{-2, {"a\0"s}, true}) == bytes);
    CHECK(encode(decode<Sample>(bytes)) == bytes);
    for (std::size_t size = 0; size < bytes.size(); ++size) {
        CHECK_THROWS_AS(decode<Sample>(bytes.substr(0, size)), ProtocolError);
    }
    CHECK_THROWS_WITH(decode<Sample>(bytes + "x"), ContainsSubstring("left over"));
    CHECK_THROWS_WITH(decode<Sample>("\0\0\0\0\0\0\2"s), ContainsSubstring("unknown kind"));
    CHECK_THROWS_WITH(decode<Sample>("\0\0\xff\xff\xff\xff"s), ContainsSubstring("cut short"));
}

TEST_CASE("frames come out whole however the stream is cut") {
    const std::string stream = frame("one") + frame("") + frame("three");
    const std::size_t step = GENERATE(1, 3, 5, 100);
    FrameReader reader(5);
    std::vector<std::string> frames;
    for (std::size_t at = 0; at < stream.size(); at += step) {
        reader.feed(stream.substr(at, step));
        while (const auto next = reader.next()) frames.push_back(*next);
    }
    CHECK(frames == std::vector<std::string>{"one", "", "three"});

    reader.feed(frame("longer").substr(0, 4));
    CHECK_THROWS_WITH(reader.next(), ContainsSubstring("over the limit"));
}

TEST_CASE("the digest is HMAC-SHA256") {  // RFC 4231, case 2
    CHECK(keyed_digest("Jefe", "what do ya want for nothing?") ==
          "\x5b\xdc\xc1\x46\xbf\x60\x75\x4e\x6a\x04\x24\x26\x08\x95\x75\xc7"
          "\x5a\x00\x3f\x08\x9d\x27\x39\x83\x9d\xec\x58\xb9\x64\xec\x38\x43"s);
}

TEST_CASE("holders of the token accept each other, and a recording is worthless") {
    auto first = client();
    auto second = server();
    const auto said = converse(first, second);
    CHECK((first.accepted() && second.accepted()));
    for (const std::string& message : said) CHECK(message.find("secret") == std::string::npos);

    auto replayed_to = server();
    replayed_to.receive(said[0]);
    replayed_to.receive(said[2]);
    CHECK(replayed_to.refused());

    auto echoed_to = client();
    const auto proof = echoed_to.receive(echoed_to.greeting());
    CHECK_THROWS_AS(echoed_to.receive(proof.value()), ProtocolError);
}

TEST_CASE("another token, version or service is refused by name") {
    auto [other, words] = GENERATE(std::pair(client("guess"), "another token"),
                                   std::pair(client("secret", "2"), "is version 1, and this is version 2"),
                                   std::pair(client("secret", "1", "link"), "not a store"));
    auto second = server();
    CHECK_THROWS_WITH(converse(other, second), ContainsSubstring(words));
    CHECK_FALSE((other.accepted() || second.accepted()));
}
