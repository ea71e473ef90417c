#include "link/cipher.hpp"

#include <nettle/chacha-poly1305.h>
#include <nettle/memops.h>
#include <nettle/version.h>

#include "rankrun/error.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kTagSize = CHACHA_POLY1305_DIGEST_SIZE;

const std::uint8_t* as_octets(std::string_view text) {
    return reinterpret_cast<const std::uint8_t*>(text.data());
}

}  // namespace

std::string Cipher::seal(std::string_view message) {
    return apply(message, true);
}

std::string Cipher::open(std::string_view sealed) {
    if (sealed.size() < kTagSize) throw ProtocolError("a message is cut short");
    const std::size_t size = sealed.size() - kTagSize;
    std::string message = apply(sealed.substr(0, size), false);
    if (memeql_sec(message.data() + size, sealed.data() + size, kTagSize) == 0)
        throw ProtocolError("a message was changed on its way");
    message.resize(size);
    return message;
}

std::string Cipher::apply(std::string_view text, bool encrypts) {
    std::string nonce = wire::encode(count_++), result(text.size() + kTagSize, '\0');
    nonce.resize(CHACHA_POLY1305_NONCE_SIZE);
    auto* const output = reinterpret_cast<std::uint8_t*>(result.data());
    chacha_poly1305_ctx context{};
    chacha_poly1305_set_key(&context, as_octets(key_));
    chacha_poly1305_set_nonce(&context, as_octets(nonce));
    (encrypts ? chacha_poly1305_encrypt : chacha_poly1305_decrypt)(&context, text.size(), output,
                                                                   as_octets(text));
#if NETTLE_VERSION_MAJOR >= 4
    chacha_poly1305_digest(&context, output + text.size());
#else
    chacha_poly1305_digest(&context, kTagSize, output + text.size());
#endif
    return result;
}

}  // namespace rankrun::launcher
