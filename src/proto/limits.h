// The most that one API request may hold. docs/limits.md lists these for users.
#pragma once

#include <cstddef>

namespace pagoda {

inline constexpr size_t kMaxJsonDepth = 64;
inline constexpr size_t kMaxJsonObjectKeys = 4096;
inline constexpr size_t kMaxJsonValues = 2'000'000;

inline constexpr size_t kMaxMessages = 16384;
inline constexpr int kMaxChoicesPerPrompt = 128;
inline constexpr size_t kMaxChoicesPerRequest = 1024;  // prompts × n
inline constexpr size_t kMaxStopStrings = 128;
inline constexpr size_t kMaxStopBytes = 512;  // of one stop string
inline constexpr size_t kMaxStopTokens = 256;
inline constexpr int kMaxTopLogprobs = 20;
inline constexpr size_t kMaxTools = 1024;
inline constexpr size_t kMaxToolNameBytes = 256;
inline constexpr size_t kMaxEchoedEntries = 4'000'000;       // prompt tokens × n × (1 + logprobs)
inline constexpr size_t kMaxUnstreamedLogprobs = 4'000'000;  // generated tokens × (1 + logprobs)

}  // namespace pagoda
