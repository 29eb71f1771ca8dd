// What every fuzz target has: libFuzzer's entry point, and the one way to fail that is no finding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "base/error.h"

namespace pagoda::fuzz {

// Each target defines it.
void try_input(std::string_view input);

// Any exception but an Error ends the program, as a finding.
template <class Action>
void may_refuse(const Action& action) {
  try {
    action();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a refusal is a pass
  }
}

}  // namespace pagoda::fuzz
