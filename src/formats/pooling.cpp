#include "formats/pooling.h"

#include <array>
#include <climits>

#include "formats/config.h"
#include "formats/json_file.h"
#include "formats/model_files.h"
#include "formats/safetensors.h"

namespace pagoda {
namespace {

constexpr std::string_view kModulesFile = "modules.json";
constexpr std::string_view kSupported =
    "the supported ways to pool are one of the last token, the mean and the first token";

struct Mode {
  Pooling pooling;
  std::string_view name;  // as the value of `pooling_mode`
  std::string_view flag;  // in older files
  int gguf_number;
};

constexpr auto kModes = std::to_array<Mode>({
    {Pooling::kMean, "mean", "pooling_mode_mean_tokens", 1},
    {Pooling::kFirst, "cls", "pooling_mode_cls_token", 2},
    {Pooling::kLast, "lasttoken", "pooling_mode_lasttoken", 3},
});

std::optional<Pooling> from_gguf(const ModelFiles& files) {
  const auto family = files.gguf()->get_or<std::string_view>("general.architecture", "");
  const Config config = Config::of_gguf(files, fmt::format("{}.", family));
  const int number = config.integer("pooling_type", 0, INT_MAX, 0);
  if (number == 0) return std::nullopt;
  for (const Mode& mode : kModes) {
    if (mode.gguf_number == number) return mode.pooling;
  }
  config.refuse("pooling_type", kSupported);
}

Pooling from_module(const Config& config) {
  for (const char* flag :
       {"pooling_mode_max_tokens", "pooling_mode_mean_sqrt_len_tokens", "pooling_mode_weightedmean_tokens"}) {
    config.expect(flag, 0, kSupported);
  }
  const std::vector<std::string> names = config.texts("pooling_mode");
  std::vector<Pooling> chosen;
  for (const Mode& mode : kModes) {
    const bool is_named = names.size() == 1 && names[0] == mode.name;
    if (names.empty() ? config.flag(mode.flag, false) : is_named) chosen.push_back(mode.pooling);
  }
  if (chosen.size() != 1) config.refuse("pooling_mode", kSupported);
  return chosen[0];
}

std::optional<Pooling> from_folder(const ModelFiles& files) {
  if (files.path() != files.folder().path() || !files.folder().has(kModulesFile)) return std::nullopt;
  const std::string origin = files.path_of(kModulesFile).string();
  std::optional<Pooling> pooling;
  for (const nlohmann::json& entry : parse_json(files.folder().read_text(kModulesFile), origin)) {
    const Config step(origin, "", entry);
    const std::string type = step.text("type");
    if (type.ends_with(".Pooling")) {
      const std::string file = step.text("path") + "/config.json";
      if (!is_inner_path(file) || !files.folder().has(file)) step.refuse("path", "that folder has no config.json");
      pooling = from_module(Config::of_json(files, file));
    } else if (!type.ends_with(".Transformer") && !type.ends_with(".Normalize")) {
      step.refuse("type", "the supported steps are Transformer, Pooling and Normalize");
    }
  }
  return pooling;
}

}  // namespace

std::optional<Pooling> read_pooling(const ModelFiles& files) {
  return files.gguf() ? from_gguf(files) : from_folder(files);
}

}  // namespace pagoda
