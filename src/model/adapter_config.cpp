#include "model/adapter_config.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "base/units.h"
#include "formats/config.h"
#include "formats/diagnose.h"
#include "formats/folder.h"
#include "formats/json_file.h"

namespace pagoda {
namespace {

constexpr size_t kMaxConfigBytes = 512 << 10;  // room for a rank and an alpha for each module of any model
constexpr int kMaxRank = 1024;
constexpr double kMaxAlpha = 1e6;
constexpr int kUsualRankAndAlpha = 8;

// These are read, or say what the tensors show anyway, or matter only in training.
constexpr auto kHarmlessKeys = std::to_array<std::string_view>(
    {"alpha_pattern", "auto_mapping", "ensure_weight_tying", "eva_config", "exclude_modules", "fan_in_fan_out",
     "inference_mode", "init_lora_weights", "layers_pattern", "layers_to_transform", "rank_pattern", "runtime_config",
     "target_modules", "use_rslora", "corda_config", "astra_config", "lora_ga_config", "loftq_config"});

// The others change the base model's weights before training.
constexpr auto kPlainStarts = std::to_array<std::string_view>({"gaussian", "eva", "orthogonal", "mica", "nora"});

// Each of PEFT's variants has a key of its own that turns it on, so this also catches those that are yet to come.
void refuse_features(const Config& config, const Json& values) {
  if (config.text("peft_type") != "LORA") config.refuse("peft_type", "only LORA adapters are supported");
  if (config.text("bias", "none") != "none") config.refuse("bias", "adapters that train biases are not supported");
  for (const auto& [key, value] : values.items()) {
    const bool is_on = value == true || (value.is_structured() && !value.empty());
    if (!is_on || std::ranges::count(kHarmlessKeys, key) > 0) continue;
    config.refuse(key, "this feature is not supported; merge the adapter into its base model, and serve that");
  }
  const auto start = values.find("init_lora_weights");
  if (start != values.end() && start->is_string() && std::ranges::count(kPlainStarts, start->get<std::string>()) == 0) {
    config.refuse("init_lora_weights", "that changes the base model; have PEFT save the adapter as plain LoRA");
  }
}

}  // namespace

// A number with exceptions. The first pattern that matches the end of a module's name, from a dot on, decides.
class AdapterConfig::Patterned {
 public:
  Patterned(const Config& config, const Json& values, std::string_view usual_key, const std::string& patterns_key,
            double (*read)(const Config&, std::string_view))
      : usual_(config.has(usual_key) ? read(config, usual_key) : kUsualRankAndAlpha) {
    const Config patterns = config.section(patterns_key);
    if (patterns.empty()) return;
    for (const auto& entry : values[patterns_key].items()) {
      const std::string whole = fmt::format(R"(^(.*\.)?({})$)", entry.key());
      int error = 0;
      PCRE2_SIZE offset = 0;
      pcre2_code* code = pcre2_compile(as_subject(whole), whole.size(), 0, &error, &offset, nullptr);
      if (!code) patterns.refuse(entry.key(), "the key must be a regular expression");
      exceptions_.push_back({{code, pcre2_code_free}, read(patterns, entry.key())});
    }
  }

  double of(std::string_view module) const {
    for (const auto& [code, value] : exceptions_) {
      const int result = pcre2_match(code.get(), as_subject(module), module.size(), 0, 0, match_.get(), nullptr);
      if (result >= 0) return value;
      if (result != PCRE2_ERROR_NOMATCH) {
        throw Error("{}: a pattern takes too long to match {}; simplify it", kAdapterConfigFile, excerpt(module));
      }
    }
    return usual_;
  }

 private:
  struct Exception {
    std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code;
    double value;
  };

  static PCRE2_SPTR as_subject(std::string_view text) { return reinterpret_cast<PCRE2_SPTR>(text.data()); }

  double usual_;
  std::vector<Exception> exceptions_;
  std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match_{pcre2_match_data_create(1, nullptr),
                                                                             pcre2_match_data_free};
};

AdapterConfig::AdapterConfig(const Folder& folder) {
  const std::string origin = (folder.path() / kAdapterConfigFile).string();
  const std::string text = folder.read_text(kAdapterConfigFile);
  if (text.size() > kMaxConfigBytes)
    throw Error("{}: the file is over the limit of {}", origin, format_bytes(kMaxConfigBytes));
  parse_json_object(text, origin);        // for its checks
  const Json values = Json::parse(text);  // the order of patterns counts
  const Config config(origin, "", values);
  refuse_features(config, values);
  rank_stabilised_ = config.flag("use_rslora", false);
  ranks_ = std::make_unique<Patterned>(
      config, values, "r", "rank_pattern",
      [](const Config& in, std::string_view key) -> double { return in.integer(key, 1, kMaxRank); });
  alphas_ = std::make_unique<Patterned>(
      config, values, "lora_alpha", "alpha_pattern",
      [](const Config& in, std::string_view key) { return in.number(key, -kMaxAlpha, kMaxAlpha); });
}

AdapterConfig::~AdapterConfig() = default;

int AdapterConfig::rank_of(std::string_view module) const { return static_cast<int>(ranks_->of(module)); }

float AdapterConfig::scale_of(std::string_view module) const {
  const double rank = rank_of(module);
  return static_cast<float>(alphas_->of(module) / (rank_stabilised_ ? std::sqrt(rank) : rank));
}

}  // namespace pagoda
