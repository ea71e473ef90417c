#include "link/cipher.hpp"

#include <nettle/gcm.h>
#include <nettle/memops.h>
#include <nettle/version.h>

#include "rankrun/error.hpp"
#include "wire/codec.hpp"

namespace rankrun::launcher {
namespace {

constexpr std::size_t kTagSize = GCM_DIGEST_SIZE;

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
    nonce.resize(GCM_IV_SIZE);
    auto* const output = reinterpret_cast<std::uint8_t*>(result.data());
    gcm_aes256_ctx context;  // it takes 4 KiB, which is too much to keep for each link
    gcm_aes256_set_key(&context, as_octets(key_));
    gcm_aes256_set_iv(&context, nonce.size(), as_octets(nonce));
    (encrypts ? gcm_aes256_encrypt : gcm_aes256_decrypt)(&context, text.size(), output, as_octets(text));
#if NETTLE_VERSION_MAJOR >= 4
    gcm_aes256_digest(&context, output + text.size());
#else
    gcm_aes256_digest(&context, kTagSize, output + text.size());
#endif
    return result;
}

}  // namespace rankrun::launcher
