// Keys, their hashes, and ids that nobody can guess.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace pagoda {

std::string new_key();

// SHA-256, in hex. A key is 192 random bits, so a salt or a slow hash would add nothing.
std::string hash_key(std::string_view key);

uint64_t random_id();

// The same for the same two, and unrelated for any others.
uint64_t derived_id(uint64_t secret, std::string_view name);

}  // namespace pagoda
