#include "link/cipher.hpp"

#include "catch.hpp"

namespace cipher_test {

using rankrun::launcher::Cipher;

TEST_CASE("a link's messages open only whole, in order, once, and with the key") {
    const std::string key(32, 'k');
    Cipher sender(key);
    const std::string first = sender.seal("run this"), second = sender.seal("run this"),
                      third = sender.seal("");
    CHECK((first != second && first.find("run") == std::string::npos));

    Cipher receiver(key);
    CHECK(receiver.open(first) == "run this");
    CHECK_THROWS(Cipher(receiver).open(first));
    CHECK_THROWS(Cipher(receiver).open(third));
    CHECK_THROWS(Cipher(receiver).open(second.substr(0, 5)));
    for (std::size_t i = 0; i < second.size(); ++i) {
        std::string changed = second;
        changed[i] ^= 1;
        CHECK_THROWS(Cipher(receiver).open(changed));
    }
    CHECK_THROWS(Cipher(std::string(32, 'x')).open(first));
    CHECK((receiver.open(second) == "run this" && receiver.open(third).empty()));
}

}  // namespace cipher_test
