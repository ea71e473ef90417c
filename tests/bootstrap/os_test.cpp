#include <poll.h>
#include <sys/stat.h>

#include "catch.hpp"
#include "os/environment.hpp"
#include "os/files.hpp"
#include "os/peer_user.hpp"
#include "os/random.hpp"
#include "os/sockets.hpp"
#include "os/system_error.hpp"

namespace {

using namespace rankrun::os;

struct Scratch {
    Scratch() { make_private_folders(path); }
    ~Scratch() { std::filesystem::remove_all(path); }
    std::filesystem::path path = std::filesystem::temp_directory_path() / ("rankrun-test-" + random_hex(16));
};

bool becomes(const UniqueFd& fd, short events) {
    pollfd state{fd.get(), events, 0};
    return ::poll(&state, 1, 60000) == 1;
}

}  // namespace

TEST_CASE("a number is all of its text") {
    CHECK(parse_integer("-12") == -12);
    for (const char* text : {"", " 1", "1 ", "+1", "0x1", "1.0", "99999999999999999999"}) {
        CHECK_FALSE(parse_integer(text));
    }
}

TEST_CASE("the environment tells empty from unset") {
    ::setenv("RANKRUN_TEST_VALUE", "a=b", 1);
    ::setenv("RANKRUN_TEST_EMPTY", "", 1);
    auto environment = Environment::current();
    CHECK(environment.get("RANKRUN_TEST_VALUE") == "a=b");
    environment.set_default("RANKRUN_TEST_EMPTY", "other");
    CHECK(environment.get("RANKRUN_TEST_EMPTY") == "");
    environment.erase("RANKRUN_TEST_EMPTY");
    CHECK_FALSE(environment.get("RANKRUN_TEST_EMPTY"));
}

TEST_CASE("random digits are hexadecimal and fresh") {
    const std::string digits = random_hex(1000);
    CHECK(digits.size() == 1000);
    CHECK(digits.find_first_not_of("0123456789abcdef") == std::string::npos);
    CHECK(digits != random_hex(1000));
}

TEST_CASE("endpoints are HOST:PORT or [IPV6]:PORT") {
    for (const char* text : {"node1:1", "[::1]:65535"}) CHECK(Endpoint::parse(text).text() == text);
    for (const char* text : {"", "node1", ":80", "a:0", "a:65536", "a:x", "::1:80", "[::1]"}) {
        CHECK_THROWS_WITH(Endpoint::parse(text), ContainsSubstring("is not HOST:PORT"));
    }
    CHECK((is_loopback("127.0.1.1") && is_loopback("::1") && !is_loopback("1.127.0.1")));
}

TEST_CASE("a TCP listener takes connections and holds its port") {
    const UniqueFd listener = listen_tcp({"127.0.0.1", 0});
    const Endpoint at = local_endpoint(listener.get());
    CHECK_FALSE(accept_connection(listener.get()));
    CHECK_THROWS_AS(listen_tcp(at), SystemError);
    const UniqueFd caller = begin_connect_tcp(at);
    REQUIRE((becomes(caller, POLLOUT) && becomes(listener, POLLIN)));
    CHECK(connect_error(caller.get()) == 0);
    CHECK(accept_connection(listener.get()));
}

TEST_CASE("a TCP peer has a user only while a process holds its socket") {
    const UniqueFd listener = listen_tcp({GENERATE("127.0.0.1", ""), 0});
    UniqueFd caller = begin_connect_tcp({"127.0.0.1", local_endpoint(listener.get()).port});
    REQUIRE((becomes(caller, POLLOUT) && becomes(listener, POLLIN)));
    CHECK_FALSE(tcp_peer_user(caller.get()));
    const UniqueFd accepted = accept_connection(listener.get());
    CHECK(tcp_peer_user(caller.get()) == ::geteuid());
    CHECK(tcp_peer_user(accepted.get()) == ::geteuid());
    caller.reset();  // the kernel may now call it root's
    CHECK_FALSE(tcp_peer_user(accepted.get()));
    CHECK_FALSE(tcp_peer_user(listener.get()));
}

TEST_CASE("a Unix socket may have a long path") {
    const Scratch scratch;
    const auto folder = scratch.path / std::string(200, 'x');
    make_private_folders(folder);
    CHECK_THROWS_AS(connect_unix(folder / "socket"), SystemError);
    const UniqueFd listener = listen_unix(folder / "socket");
    const UniqueFd caller = connect_unix(folder / "socket");
    CHECK(accept_connection(listener.get()));
}

TEST_CASE("private files are whole, bounded and plain") {
    const Scratch scratch;
    const auto folder = scratch.path / "a/b";
    CHECK_FALSE(make_marker(folder / "file"));
    CHECK_FALSE(read_private_file(folder / "file", 9));
    CHECK(make_private_folders(folder) == 2);
    CHECK(make_private_folders(folder) == 0);

    publish_file(folder / "file", "first");
    publish_file(folder / "file", "second");
    CHECK(list_folder(folder) == std::vector<std::string>{"file"});
    CHECK(read_private_file(folder / "file", 6) == "second");
    CHECK_THROWS(read_private_file(folder / "file", 5));

    std::filesystem::create_symlink("file", folder / "link");
    REQUIRE(::mkfifo((folder / "pipe").c_str(), 0600) == 0);
    CHECK_THROWS(read_private_file(folder / "link", 9));
    CHECK_THROWS(read_private_file(folder / "pipe", 9));
}
