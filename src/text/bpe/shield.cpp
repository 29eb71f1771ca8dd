#include "text/bpe/shield.h"

#include <algorithm>

#include "base/error.h"
#include "text/utf8.h"

namespace pagoda::bpe {
namespace {

// Templates compare words such as "user", so these stay as they are even if a special token starts or ends like them.
bool is_ordinary(std::string_view part) {
  return std::ranges::all_of(part, [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == ' ' || c == '\n';
  });
}

size_t after_character(std::string_view text, size_t start) { return start + utf8::first(text.substr(start)).size; }

}  // namespace

Shield::Shield(std::span<const AddedToken> tokens) {
  for (const AddedToken& token : tokens) {
    if (!token.special) continue;
    if (after_character(token.text, 0) == token.text.size()) {
      throw Error("the special token {} is a single character, which cannot be told from a user's text", token.id);
    }
    forward_.add(token.text, token.id);
    backward_.add(std::string(token.text.rbegin(), token.text.rend()), token.id);
    longest_ = std::max(longest_, token.text.size());
  }
}

std::string Shield::apply(std::string_view text) const {
  std::vector<size_t> barriers;
  for (size_t i = 0; i < text.size(); ++i) {
    if (starts_token(text.substr(i))) barriers.push_back(after_character(text, i));
  }
  guard_head(text, barriers);
  guard_tail(text, barriers);
  std::ranges::sort(barriers);
  barriers.erase(std::unique(barriers.begin(), barriers.end()), barriers.end());

  std::string shielded;
  shielded.reserve(text.size() + barriers.size());
  size_t copied = 0;
  for (const size_t barrier : barriers) {
    shielded.append(text.substr(copied, barrier - copied)).push_back(kBarrier);
    copied = barrier;
  }
  shielded += text.substr(copied);
  return shielded;
}

bool Shield::starts_token(std::string_view text) const {
  Trie::Node node = Trie::kRoot;
  for (const char byte : text) {
    node = forward_.child(node, byte);
    if (node == Trie::kRoot) return false;
    if (forward_.value(node) >= 0) return true;
  }
  return false;
}

// A token's last character alone is left: "> quoted" is ordinary text, and any user's text before it has a guarded
// tail.
void Shield::guard_head(std::string_view text, std::vector<size_t>& barriers) const {
  const size_t start = skip_spaces(text, 0);
  if (start == text.size()) return;
  const size_t second = after_character(text, start);
  for (size_t end = second + 1; end <= std::min(text.size(), start + longest_); ++end) {
    const std::string_view part = text.substr(start, end - start);
    if (backward_.has_prefix(part.rbegin(), part.rend()) && !is_ordinary(part)) return barriers.push_back(second);
  }
}

void Shield::guard_tail(std::string_view text, std::vector<size_t>& barriers) const {
  const size_t end = skip_spaces_back(text, text.size());
  for (size_t start = end - std::min(end, longest_); start < end; ++start) {
    const std::string_view part = text.substr(start, end - start);
    if (forward_.has_prefix(part.begin(), part.end()) && !is_ordinary(part)) {
      barriers.push_back(after_character(text, start));
    }
  }
}

}  // namespace pagoda::bpe
