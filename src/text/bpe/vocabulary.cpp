#include "text/bpe/vocabulary.h"

#include <functional>
#include <utility>

#include "base/error.h"

namespace pagoda::bpe {
namespace {

uint32_t hash_of(std::string_view token) { return static_cast<uint32_t>(std::hash<std::string_view>()(token)); }

}  // namespace

void StringTable::set(TokenId id, std::string_view text) {
  if (id >= size()) places_.resize(id + 1);
  places_[id] = {text_.size(), text.size()};
  text_ += text;
}

void Vocabulary::add(std::string_view token, int64_t id) {
  check_token(token, id);
  if (!tokens_[static_cast<TokenId>(id)].empty()) throw Error("two tokens have the id {}", id);
  tokens_.set(static_cast<TokenId>(id), token);
  if (2 * ++used_slots_ > slots_.size()) grow();
  const uint32_t hash = hash_of(token);
  slots_[slot_of(token, hash)] = {hash, static_cast<TokenId>(id)};
}

std::optional<TokenId> Vocabulary::find(std::string_view token) const {
  const TokenId id = slots_[slot_of(token, hash_of(token))].id;
  return id < 0 ? std::nullopt : std::optional(id);
}

size_t Vocabulary::slot_of(std::string_view token, uint32_t hash) const {
  for (size_t i = hash;; ++i) {
    i &= slots_.size() - 1;
    if (slots_[i].id < 0 || (slots_[i].hash == hash && tokens_[slots_[i].id] == token)) return i;
  }
}

void Vocabulary::grow() {
  for (const Slot& slot : std::exchange(slots_, std::vector<Slot>(2 * slots_.size()))) {
    if (slot.id >= 0) slots_[slot_of(tokens_[slot.id], slot.hash)] = slot;
  }
}

void check_token(std::string_view token, int64_t id) {
  if (id < 0 || id >= kMaxTokens) throw Error("a token has the id {}; ids go from 0 to {}", id, kMaxTokens - 1);
  if (token.size() > kMaxTokenBytes) {
    throw Error("token {} is {} bytes long; the limit is {}", id, token.size(), kMaxTokenBytes);
  }
}

}  // namespace pagoda::bpe
