#include "cli/opened_models.h"

#include "formats/locate.h"
#include "model/adapter.h"

namespace pagoda {

OpenedModels::OpenedModels(const ServeOptions& options) {
  for (const std::string& model : options.models) {
    const LocatedModel located = locate_model(model, read_checkpoint_headers);
    names.push_back(located.name);
    Checkpoint& checkpoint = checkpoints.emplace_back(read_checkpoint(files.emplace_back(located.path)));
    watch.add(files.back().defining_files());
    if (options.quantize) quantize_on_load(checkpoint, *options.quantize);
  }
  for (const AdapterChoice& adapter : options.adapters) {
    watch.add(adapter_files.emplace_back(add_adapter(checkpoints[0], adapter.path).files));
  }
}

}  // namespace pagoda
