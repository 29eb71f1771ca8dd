// Python's string operations, on UTF-8 that may hold barriers.
//
// A barrier is the byte 0xFF that `Tokenizer::shield` puts in a user's text. To a template it is invisible: it has no
// width, is ignored in comparing and searching, and stays with the characters next to it.
#pragma once

#include <cstdint>
#include <memory_resource>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/bpe/added_tokens.h"

namespace pagoda::jinja {

using bpe::kBarrier;

inline constexpr int32_t kNoCharacter = -1;

enum class Side { kLeft, kRight, kBoth };
enum class Case { kLower, kUpper, kCapitalized, kTitle };
using Pieces = std::pmr::vector<std::string_view>;

// Removes a character, with the barriers on the way to it, and returns its code point or `kNoCharacter`.
int32_t pop_front(std::string_view& text);
int32_t pop_back(std::string_view& text);

bool is_space(int32_t code);
bool is_letter(int32_t code);
bool is_digit(int32_t code);
bool is_printable(int32_t code);

std::string without_barriers(std::string_view text);
inline bool is_empty(std::string_view text) { return text.find_first_not_of(kBarrier) == text.npos; }
size_t count_characters(std::string_view text);

int compare_text(std::string_view a, std::string_view b);
bool has_prefix(std::string_view text, std::string_view prefix);
bool has_suffix(std::string_view text, std::string_view suffix);
bool has_substring(std::string_view text, std::string_view part);

// The byte at which a slice's bound lies. Negative indices count from the end. Takes time in proportion to the index.
size_t offset_of(std::string_view text, int64_t index);

// The bytes from `begin` to `end`, and a barrier that touches them on either side.
std::string_view cut(std::string_view text, size_t begin, size_t end);

// Strips white space, unless `characters` are given.
std::string_view strip(std::string_view text, Side side, std::optional<std::string_view> characters = {});

// Each of these adds to `pieces`. `from` is where splitting starts, and a negative `max_splits` is no limit.
void split_characters(std::string_view text, Pieces& pieces);
void split_lines(std::string_view text, bool keep_ends, Pieces& pieces);
void split_words(std::string_view text, Side from, int64_t max_splits, Pieces& pieces);
void split_at(std::string_view text, std::string_view separator, Side from, int64_t max_splits, Pieces& pieces);

std::string change_case(std::string_view text, Case to);

}  // namespace pagoda::jinja
