// How a vocabulary writes the bytes that its tokens stand for.
#pragma once

#include <string>
#include <string_view>

namespace pagoda::bpe {

enum class Spelling {
  kByteLevel,      // each byte is one printable character, so that a space is "Ġ"
  kSentencePiece,  // text as it is, with "▁" for a space and "<0x0A>" for a lone byte
};

inline constexpr std::string_view kSpaceMark = "▁";

std::string spell_byte_level(std::string_view bytes);
std::string spell_fallback_byte(unsigned char byte);

// Appends the bytes that `token` stands for.
void append_bytes(Spelling spelling, std::string_view token, std::string& bytes);

}  // namespace pagoda::bpe
