#include "cli/serve.h"

#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/file.h"
#include "base/units.h"
#include "cli/device.h"
#include "formats/locate.h"
#include "formats/model_files.h"
#include "model/model.h"
#include "server/server.h"

namespace pagoda {
namespace {

void set_up_process() {
  spdlog::set_default_logger(spdlog::stderr_color_mt("pagoda"));
  spdlog::set_pattern("%Y-%m-%d %T.%e %^%l%$ %v");
  std::signal(SIGPIPE, SIG_IGN);  // the log's reader may go away
  // Until the server takes over there is nothing to finish: a download resumes.
  for (const int signal : {SIGINT, SIGTERM}) std::signal(signal, [](int) { std::_Exit(0); });
}

struct Chat {
  std::optional<ChatTemplate> chat_template;
  std::string obstacle;  // without one, why
};

// A template that the user gave must work. The model's own need not, since completions do without it.
Chat load_chat(const std::filesystem::path& file, const ModelFiles& files, const Tokenizer& tokenizer) {
  if (!file.empty()) return {ChatTemplate(read_text_file(file), file.string(), tokenizer)};
  try {
    return {ChatTemplate::of_model(files, tokenizer), "it has no chat template"};
  } catch (const Error& error) {
    return {std::nullopt, fmt::format("its chat template cannot be run ({})", error.what())};
  }
}

std::vector<std::string> api_names(const std::string& own, const std::vector<std::string>& aliases) {
  std::vector<std::string> names{own};
  for (const std::string& alias : aliases) {
    if (std::ranges::find(names, alias) == names.end()) names.push_back(alias);
  }
  return names;
}

void log_plan(const std::string& name, const Architecture& architecture, const MemoryPlan& plan) {
  spdlog::info("model: {} ({}, {} layers)", name, architecture.family, architecture.layers);
  spdlog::info("weights: {}", format_bytes(plan.weights_bytes));
  spdlog::info("pool: {}, which holds {} tokens at {} each", format_bytes(plan.pool_bytes()),
               format_count(static_cast<uint64_t>(plan.arena.pages) * kPageTokens),
               format_bytes(kv_bytes_per_token(architecture, {})));
  spdlog::info("context: {} tokens (the model allows {})", format_count(plan.context_tokens[0]),
               format_count(architecture.context));
}

}  // namespace

// Nothing is logged until all that can fail has been done, so that a failure is the only line.
void serve(const ServeOptions& options) {
  set_up_process();
  Server server(options.host, options.port);
  const auto [backend, gpu_obstacle] = choose_backend(options);

  const LocatedModel located = locate_model(options.models[0]);
  auto files = std::make_unique<ModelFiles>(located.path);
  const Checkpoint checkpoint = read_checkpoint(*files);
  const Architecture& architecture = checkpoint.architecture;
  const MemoryPlan plan = plan_memory({&checkpoint, 1}, *backend, options.memory);
  const GenerationConfig defaults = read_generation_config(*files);
  const Tokenizer tokenizer(*files);
  const Chat chat = load_chat(options.chat_template, *files, tokenizer);

  const int token_count = std::min(tokenizer.size(), architecture.vocabulary);
  Model model(checkpoint, *backend, plan.arena.pages, token_count, options.memory.types);
  files.reset();
  Engine engine(model, plan.arena.pages);

  log_plan(located.name, architecture, plan);
  spdlog::info("backend: {}", backend->description());
  if (!gpu_obstacle.empty()) spdlog::warn("the GPU is not used: {}", gpu_obstacle);
  spdlog::info("data folder: {} (nothing is stored in it yet)", options.data_dir.string());
  if (!chat.chat_template) spdlog::warn("this model cannot chat: {}; --chat-template FILE gives it one", chat.obstacle);
  server.run({.names = api_names(located.name, options.aliases),
              .tokenizer = tokenizer,
              .chat_template = chat.chat_template ? &*chat.chat_template : nullptr,
              .chat_obstacle = chat.obstacle,
              .defaults = defaults,
              .token_count = token_count,
              .context_tokens = plan.context_tokens[0],
              .pool_pages = plan.arena.pages,
              .engine = engine});
}

}  // namespace pagoda
