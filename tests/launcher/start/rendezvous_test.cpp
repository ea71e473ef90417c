#include "start/rendezvous/rendezvous.hpp"

#include <set>

#include "catch.hpp"
#include "wire/codec.hpp"
#include "wire/handshake.hpp"

namespace rendezvous_test {

using namespace rankrun::wire;
using rankrun::launcher::derive_link_key;

// Whoever can alter the env backend's traffic chooses the value from which the link's key is derived.
TEST_CASE("no exchanged value makes the link's key a proof or a session key") {
    const std::string token = "a-long-enough-secret", service = "store";
    Handshake client(Handshake::Role::client, service, "1", token);
    Handshake server(Handshake::Role::server, service, "1", token);
    const std::string hello = client.greeting(), answer = server.receive(hello).value();
    const std::string client_proof = client.receive(answer).value();
    const std::string server_proof = server.receive(client_proof).value();
    client.receive(server_proof);

    const std::set<std::string> taken{client_proof, server_proof, client.session_key(Handshake::Role::client),
                                      client.session_key(Handshake::Role::server)};
    CHECK(taken.size() == 4);

    const auto nonce_of = [](const std::string& greeting) { return greeting.substr(greeting.size() - 32); };
    const std::string transcript = encode(service) + encode(nonce_of(hello)) + encode(nonce_of(answer));
    REQUIRE(keyed_digest(token, encode(std::uint32_t{0}) + transcript) == client_proof);
    std::vector<std::string> chosen{transcript, "session " + client_proof, "session " + server_proof};
    for (std::uint32_t label = 0; label < 8; ++label) chosen.push_back(encode(label) + transcript);
    for (const std::string& value : chosen) CHECK_FALSE(taken.contains(derive_link_key(token, value)));
}

}  // namespace rendezvous_test
