#include "proto/dialect.h"

#include <random>

namespace pagoda {

std::string random_id(size_t length) {
  constexpr std::string_view kAlphabet = "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  std::random_device device;
  std::mt19937_64 random(std::uniform_int_distribution<uint64_t>{}(device));
  std::string id(length, ' ');
  for (char& letter : id) letter = kAlphabet[random() % kAlphabet.size()];
  return id;
}

}  // namespace pagoda
