#include "cli/config_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>

#include "base/error.h"
#include "base/file.h"
#include "base/names.h"

namespace pagoda {
namespace {

toml::table parse(const std::filesystem::path& path) {
  try {
    return toml::parse(read_text_file(path));
  } catch (const toml::parse_error& error) {
    throw Error("{}:{}: {}", path.string(), error.source().begin.line, error.description());
  }
}

const Setting& setting_for(std::string key, const std::string& origin) {
  std::ranges::replace(key, '_', '-');
  std::vector<std::string> names;
  for (const Setting& setting : all_settings()) {
    if (setting.name == key) return setting;
    names.emplace_back(setting.name);
  }
  if (const std::string_view meant = nearest_name(key, names); !meant.empty()) {
    throw Error("{}: there is no such setting; did you mean {}?", origin, meant);
  }
  throw Error("{}: there is no such setting; the keys are {}", origin, fmt::join(names, ", "));
}

std::string text_of(const toml::node& node, const std::string& origin) {
  if (const auto* text = node.as_string()) return text->get();
  if (const auto* number = node.as_integer()) return std::to_string(number->get());
  throw Error("{}: the value must be a string or a whole number", origin);
}

std::vector<std::string> values_of(const Setting& setting, const toml::node& node, const std::string& origin) {
  if (!setting.is_list() || !node.is_array()) return {text_of(node, origin)};
  std::vector<std::string> values;
  for (const toml::node& item : *node.as_array()) values.push_back(text_of(item, origin));
  return values;
}

// A model that is not beside the file may be a hub name.
void anchor(const Setting& setting, const std::filesystem::path& folder, std::string& value) {
  const size_t start = setting.kind == SettingKind::kNamedPaths ? value.find('=') + 1 : 0;
  const std::filesystem::path anchored = folder / value.substr(start);
  const bool is_path =
      setting.kind == SettingKind::kPath || start > 0 || (setting.kind == SettingKind::kModel && exists(anchored));
  if (is_path && start < value.size()) value = value.substr(0, start) + anchored.string();
}

}  // namespace

Source read_config_file(const std::filesystem::path& path) {
  Source source;
  const toml::table table = parse(path);
  for (const auto& [key, node] : table) {
    const std::string origin = fmt::format("{}:{}: {}", path.string(), node.source().begin.line, key.str());
    const Setting& setting = setting_for(std::string(key.str()), origin);
    Given given{values_of(setting, node, origin), origin};
    for (std::string& value : given.values) anchor(setting, path.parent_path(), value);
    if (!source.emplace(setting.name, std::move(given)).second) throw Error("{}: it is set twice; keep one", origin);
  }
  return source;
}

}  // namespace pagoda
