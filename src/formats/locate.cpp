#include "formats/locate.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <optional>

#include "base/error.h"
#include "formats/hub/http.h"
#include "formats/hub/pull.h"

namespace pagoda {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxWordBytes = 96;  // the hub's limit
constexpr std::array<std::string_view, 4> kHubPrefixes{"https://huggingface.co/", "https://hf.co/", "huggingface.co/",
                                                       "hf.co/"};

// The hub's rule for an organisation or a repository. It also makes the word safe in a path and in a URL.
bool is_hub_word(std::string_view word) {
  const auto is_allowed = [](unsigned char c) { return std::isalnum(c) || c == '_' || c == '-' || c == '.'; };
  return !word.empty() && word.size() <= kMaxWordBytes && std::ranges::all_of(word, is_allowed) && word[0] != '.' &&
         word.find("--") == word.npos && word.find("..") == word.npos;
}

std::optional<hub::ModelName> parse_hub_name(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string_view repository = text.substr(0, colon);
  const std::string_view tag = colon == text.npos ? "" : text.substr(colon + 1);
  const size_t slash = repository.find('/');
  if (slash == text.npos || !is_hub_word(repository.substr(0, slash)) || !is_hub_word(repository.substr(slash + 1)) ||
      (colon != text.npos && !is_hub_word(tag))) {
    return std::nullopt;
  }
  return hub::ModelName{std::string(repository), std::string(tag)};
}

// "models/qwen" could be either. It is taken for a path if it starts in a folder that exists, or ends as a file does.
bool looks_local(const fs::path& path) {
  std::error_code failure;
  return path.extension() == ".gguf" || path.extension() == ".safetensors" || path.extension() == ".json" ||
         fs::is_directory(*path.begin(), failure);
}

std::string own_name(const fs::path& path) {
  const fs::path full = fs::absolute(path).lexically_normal();
  return (full.has_filename() ? full : full.parent_path()).filename().string();
}

template <class Action>
auto on_hub(std::string_view model, const Action& action) {
  try {
    return action(hub::settings_from_environment());
  } catch (const hub::NetworkError& error) {
    throw Error("{}: no such file or folder, and not in the cache; {}, so check the network", model, error.what());
  } catch (const fs::filesystem_error& error) {
    throw Error("{}: {}: {}; HF_HOME chooses another place for the cache", model, error.path1().string(),
                error.code().message());
  } catch (const Error& error) {
    if (std::string_view(error.what()).starts_with(model)) throw;
    throw Error("{}: {}", model, error.what());
  }
}

struct Place {
  std::string name;
  std::optional<hub::ModelName> on_hub;  // none for a path
};

Place place_of(std::string_view model) {
  if (model.empty()) throw Error("MODEL is empty; give a folder, a GGUF file or a hub name such as org/name");
  const fs::path path(model);
  std::error_code failure;
  if (fs::exists(fs::status(path, failure))) return {own_name(path)};

  for (const std::string_view prefix : kHubPrefixes) {
    if (!model.starts_with(prefix)) continue;
    const std::string_view rest = model.substr(prefix.size());
    if (const auto name = parse_hub_name(rest)) return {std::string(rest), name};
  }
  const auto name = parse_hub_name(model);
  if (name && !looks_local(name->repository)) return {std::string(model), name};
  throw Error("{}: {}; {}", model, failure.message(),
              name ? fmt::format("for the model of that name on the hub, write hf.co/{}", model)
                   : "give a folder, a GGUF file, or a hub name such as org/name or org/name:Q4_K_M");
}

}  // namespace

LocatedModel locate_model(std::string_view model, const ModelCheck& check) {
  const Place place = place_of(model);
  const auto pull = [&](const hub::Settings& settings) { return hub::pull(settings, *place.on_hub, check); };
  return {place.on_hub ? on_hub(place.name, pull) : fs::path(model), place.name};
}

PeekedModel peek_model(std::string_view model) {
  const Place place = place_of(model);
  const auto peek = [&](const hub::Settings& settings) { return hub::peek(settings, *place.on_hub); };
  return {place.on_hub ? on_hub(place.name, peek) : std::make_unique<ModelFiles>(model), place.name};
}

}  // namespace pagoda
