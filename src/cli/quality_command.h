// The `quality` command: what each cache type does to the user's own model and text.
#pragma once

#include <filesystem>

#include "cli/serve.h"

namespace pagoda {

struct QualityOptions {
  ServeOptions serving;        // the model, the device, and the memory that `serve` would be given
  std::filesystem::path text;  // empty for the built-in one
  int tokens = 4096;           // the most that are read of the text
  bool json = false;
};

void report_quality(const QualityOptions& options);

}  // namespace pagoda
