#include "users/secrets.h"

#include <fmt/format.h>
#include <openssl/rand.h>
#include <openssl/sha.h>

#include <array>
#include <numeric>
#include <span>

#include "base/error.h"

namespace pagoda {
namespace {

template <size_t Count>
std::array<unsigned char, Count> random_bytes() {
  std::array<unsigned char, Count> bytes{};
  if (RAND_bytes(bytes.data(), Count) != 1) throw Error("the system gives no random numbers");
  return bytes;
}

std::array<unsigned char, SHA256_DIGEST_LENGTH> sha256(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  PAGODA_CHECK(SHA256(reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data()) != nullptr);
  return digest;
}

std::string hex(std::span<const unsigned char> bytes) { return fmt::format("{:02x}", fmt::join(bytes, "")); }

uint64_t leading_number(std::span<const unsigned char> bytes) {
  return std::accumulate(bytes.begin(), bytes.begin() + sizeof(uint64_t), uint64_t{0},
                         [](uint64_t number, unsigned char byte) { return number << 8 | byte; });
}

}  // namespace

std::string new_key() { return "sk-pagoda-" + hex(random_bytes<24>()); }

std::string hash_key(std::string_view key) { return hex(sha256(key)); }

uint64_t random_id() { return leading_number(random_bytes<sizeof(uint64_t)>()); }

uint64_t derived_id(uint64_t secret, std::string_view name) {
  return leading_number(sha256(fmt::format("{}/{}", secret, name)));
}

}  // namespace pagoda
