#include "fuzz/fuzz.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  pagoda::fuzz::may_refuse([&] { pagoda::fuzz::try_input({reinterpret_cast<const char*>(data), size}); });
  return 0;
}
