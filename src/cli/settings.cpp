#include "cli/settings.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <sstream>

#include "base/error.h"
#include "base/names.h"
#include "base/units.h"

namespace pagoda {
namespace {

constexpr int kMaxThreads = 1024;

int parse_integer(std::string_view text, int min, int max) {
  int value = 0;
  const auto [end, status] = std::from_chars(text.begin(), text.end(), value);
  if (status == std::errc() && end == text.end() && value >= min && value <= max) return value;
  throw Error("'{}' is not a number from {} to {}", text, min, max);
}

DeviceChoice parse_device(std::string_view text) {
  const std::string device = lower_case(text);
  if (device == "auto") return DeviceChoice::kAuto;
  if (device == "cpu") return DeviceChoice::kCpu;
  if (device == "cuda") return DeviceChoice::kCuda;
  throw Error("'{}' is not a device; use auto, cpu or cuda", text);
}

// llama.cpp writes 0 for the model's own.
std::optional<uint64_t> parse_context(std::string_view text) {
  return text == "0" ? std::nullopt : std::optional(parse_count(text));
}

using Text = const std::string&;

constexpr Setting kSettings[] = {
    {"model", "", "A folder, a .gguf file, org/name or org/name:Q4_K_M; several share one pool",
     [](ServeOptions& options, Text text) { options.models.push_back(text); }, SettingKind::kModel},
    {"host", "ADDRESS", "The address to listen on (127.0.0.1)",
     [](ServeOptions& options, Text text) { options.host = text; }},
    {"port", "N", "The port to listen on (8000); 0 picks a free one",
     [](ServeOptions& options, Text text) { options.port = parse_integer(text, 0, UINT16_MAX); }},
    {"device", "auto|cpu|cuda", "Where the model runs (auto: a GPU if there is one)",
     [](ServeOptions& options, Text text) { options.device = parse_device(text); }},
    {"threads", "N", "Threads for the model (one a core)",
     [](ServeOptions& options, Text text) { options.threads = parse_integer(text, 1, kMaxThreads); }},
    {"context", "N", "Tokens in a prompt and its answer, like 32k (the model's, or what the pool holds)",
     [](ServeOptions& options, Text text) { options.memory.context_tokens = parse_context(text); }, SettingKind::kText,
     'c'},
    {"kv-size", "SIZE", "The pool's size, like 4GiB (chosen from the free memory)",
     [](ServeOptions& options, Text text) { options.memory.pool_bytes = parse_bytes(text); }},
    {"kv-tokens", "N", "The pool's size in tokens, instead",
     [](ServeOptions& options, Text text) { options.memory.pool_tokens = parse_count(text); }},
    {"cache-type-k", "TYPE", "How keys are stored: f16, bf16, q8_0, q5_0 or q4_0 (f16)",
     [](ServeOptions& options, Text text) { options.memory.types.keys = parse_cache_type(text); }},
    {"cache-type-v", "TYPE", "How values are stored, likewise",
     [](ServeOptions& options, Text text) { options.memory.types.values = parse_cache_type(text); }},
    {"alias", "NAME", "Another name for the model in the API; may be repeated",
     [](ServeOptions& options, Text text) { options.aliases.push_back(text); }, SettingKind::kList},
    {"chat-template", "FILE", "A Jinja template to use instead of the model's own",
     [](ServeOptions& options, Text text) { options.chat_template = text; }, SettingKind::kPath},
    {"data-dir", "DIR", "The folder for the daemon's state ($XDG_STATE_HOME/pagoda); nothing is stored in it yet",
     [](ServeOptions& options, Text text) { options.data_dir = text; }, SettingKind::kPath},
};

std::string variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value ? value : "";
}

std::string variable_name(const Setting& setting) {
  std::string name = "PAGODA_";
  for (const unsigned char c : setting.name) name += c == '-' ? '_' : static_cast<char>(std::toupper(c));
  return name;
}

std::vector<std::string> split_at_commas(const std::string& text) {
  std::vector<std::string> items;
  std::istringstream stream(text);
  for (std::string item; std::getline(stream >> std::ws, item, ',');) items.push_back(item);
  return items;
}

std::filesystem::path default_data_dir() {
  const std::filesystem::path state = variable("XDG_STATE_HOME");
  return (state.empty() ? std::filesystem::path(variable("HOME")) / ".local/state" : state) / "pagoda";
}

// These are two ways to say one thing, so a source that has either overrides both in the sources after it.
void keep_first_pool_size(std::vector<Source>& sources) {
  bool found = false;
  for (Source& source : sources) {
    if (found)
      std::erase_if(source, [](const auto& entry) { return entry.first == "kv-size" || entry.first == "kv-tokens"; });
    if (source.contains("kv-size") && source.contains("kv-tokens")) {
      throw Error("{} and {} both set the pool's size; give one", source["kv-size"].origin, source["kv-tokens"].origin);
    }
    found = found || source.contains("kv-size") || source.contains("kv-tokens");
  }
}

void apply(const Setting& setting, const Given& given, ServeOptions& options) {
  try {
    for (const std::string& value : given.values) {
      if (value.empty()) throw Error("the value is empty");
      setting.apply(options, value);
    }
  } catch (const Error& error) {
    throw Error("{}: {}", given.origin, error.what());
  }
}

}  // namespace

CacheType parse_cache_type(std::string_view text) {
  const auto* found = std::ranges::find(kCacheTypes, lower_case(text), &CacheTypeInfo::name);
  if (found == kCacheTypes.end()) throw Error("'{}' is not a cache type; use f16, bf16, q8_0, q5_0 or q4_0", text);
  return found->type;
}

std::span<const Setting> all_settings() { return kSettings; }

Source read_variables() {
  Source source;
  for (const Setting& setting : kSettings) {
    const std::string name = variable_name(setting);
    const std::string value = variable(name);
    if (value.empty()) continue;
    const bool is_one_path = setting.kind == SettingKind::kModel && std::filesystem::exists(value);
    source[setting.name] = {setting.is_list() && !is_one_path ? split_at_commas(value) : std::vector{value}, name};
  }
  return source;
}

ServeOptions resolve_settings(std::vector<Source> sources) {
  keep_first_pool_size(sources);
  ServeOptions options{.data_dir = default_data_dir()};
  for (const Setting& setting : kSettings) {
    const auto source = std::ranges::find_if(sources, [&](const Source& s) { return s.contains(setting.name); });
    if (source != sources.end()) apply(setting, source->at(setting.name), options);
  }
  if (options.models.empty()) throw Error("no model was given; name a folder, a .gguf file or org/name after `serve`");
  return options;
}

}  // namespace pagoda
