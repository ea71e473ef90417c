#include "cli/host_file.hpp"

#include "catch.hpp"

namespace host_file_test {

using namespace rankrun::launcher;
using Hosts = std::vector<Host>;

TEST_CASE("a host file may be in either syntax, and saved in any way") {
    const Hosts expected{{"a", 4}, {"b.site", 2, "me"}, {"a"}, {"fe80::1%eth0", 3}, {"::1", 2},
                         {"::"},   {"c", 8, "", 8}};
    for (const char* text :
         {"a slots=4\nme@b.site slots=2\na\nfe80::1%eth0 slots=3\n::1 slots=2\n::\nc max_slots=8\n",
          "# ours\r\n\r\n a : 4\t# first\r\nb.site:2 user=me\r\na\r\n[fe80::1%eth0]:3\r\n[::1]: "
          "2\r\n[::]\r\nc\tMAX-SLOTS = 8"})
        CHECK(parse_host_file(text, "f").hosts == expected);
}

TEST_CASE("a bad line of a host file is an error with its number") {
    for (const char* line : {"a b", "a:0", "a:4x", "a slots=", "a slots=9 max_slots=2", "-oProxyCommand=x",
                             "a;b", "@a", "[::1", "a,b", "a port=x", "$(x)@a"}) {
        INFO(line);
        CHECK_THROWS_WITH(parse_host_file(std::string("good\n\n") + line, "f"),
                          ContainsSubstring("f, line 3: "));
    }
    CHECK_THROWS_WITH(parse_host_file("# none\n", "f"), "f names no host");
}

TEST_CASE("a host list has counts, users and ranges") {
    CHECK(parse_host_list("a,me@b:4,[::1]:2,c:*", 1) ==
          Hosts{{"a", 1}, {"b", 4, "me"}, {"::1", 2}, {"c", 0}});
    CHECK(parse_host_list("n[08-09]:2,m", 0) == Hosts{{"n08", 2}, {"n09", 2}, {"m"}});
}

}  // namespace host_file_test
