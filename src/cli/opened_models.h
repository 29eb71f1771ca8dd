// The models that a command names: found or downloaded, and checked, with no weights loaded yet.
#pragma once

#include <deque>
#include <string>
#include <vector>

#include "cli/file_watch.h"
#include "cli/serve.h"
#include "formats/model_files.h"
#include "model/checkpoint.h"

namespace pagoda {

// Each list has an entry for each model. Adapters are the first model's.
struct OpenedModels {
  explicit OpenedModels(const ServeOptions& options);

  FileWatch watch;  // over the files of all
  std::vector<std::string> names;
  std::deque<ModelFiles> files;
  std::vector<Checkpoint> checkpoints;

  std::vector<std::vector<std::filesystem::path>> adapter_files;  // for each adapter, those that define it
};

}  // namespace pagoda
