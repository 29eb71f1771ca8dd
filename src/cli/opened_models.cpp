#include "cli/opened_models.h"

#include "formats/locate.h"

namespace pagoda {

OpenedModels::OpenedModels(const ServeOptions& options) {
  for (const std::string& model : options.models) {
    const LocatedModel located = locate_model(model, read_checkpoint_headers);
    names.push_back(located.name);
    Checkpoint& checkpoint = checkpoints.emplace_back(read_checkpoint(files.emplace_back(located.path)));
    if (options.quantize) quantize_on_load(checkpoint, *options.quantize);
  }
}

}  // namespace pagoda
