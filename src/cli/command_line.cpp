#include "cli/command_line.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/config_file.h"
#include "cli/serve.h"
#include "cli/settings.h"
#include "formats/locate.h"

namespace pagoda {
namespace {

std::string flag_names(const Setting& setting) {
  if (setting.kind == SettingKind::kModel) return "MODEL";
  return setting.short_flag ? fmt::format("-{},--{}", setting.short_flag, setting.name)
                            : fmt::format("--{}", setting.name);
}

void add_serve(CLI::App& app, Source& flags, std::string& config_file) {
  CLI::App& command = *app.add_subcommand("serve", "Serve a model over the OpenAI API");
  for (const Setting& setting : all_settings()) {
    const std::string origin = setting.kind == SettingKind::kModel ? "MODEL" : fmt::format("--{}", setting.name);
    const auto take = [&, origin](const CLI::results_t& values) {
      flags[setting.name] = {values, origin};
      return true;
    };
    CLI::Option& option = *command.add_option(flag_names(setting), take, std::string(setting.help));
    option.type_name(std::string(setting.value_name));
    if (setting.kind == SettingKind::kList) option.take_all();
    if (setting.kind != SettingKind::kList && setting.kind != SettingKind::kModel) option.take_last();
  }
  command.add_option("--config", config_file, "A TOML file of these settings")
      ->envname("PAGODA_CONFIG")
      ->type_name("FILE");
  command.footer("Each flag is also a variable, like PAGODA_KV_SIZE, and a key in the TOML file, like kv-size.");
  command.callback([&] {
    const Source file = config_file.empty() ? Source() : read_config_file(config_file);
    serve(resolve_settings({flags, read_variables(), file}));
  });
}

void add_pull(CLI::App& app, std::string& model) {
  CLI::App& command = *app.add_subcommand("pull", "Download a model, and print its path");
  command.add_option("MODEL", model, "org/name or org/name:Q4_K_M")->required()->type_name("");
  command.callback([&] { fmt::print("{}\n", locate_model(model).path.string()); });
}

int fail(std::string message) {
  std::ranges::replace(message, '\n', ' ');
  fmt::print(stderr, "pagoda: {}\n", message);
  return 1;
}

}  // namespace

int run_command_line(int argc, const char* const* argv) {
  CLI::App app("Serves open language models to many people from one machine.", "pagoda");
  app.set_version_flag("--version", "pagoda " PAGODA_VERSION);
  app.require_subcommand(0, 1);
  Source flags;
  std::string config_file;
  std::string model_to_pull;
  add_serve(app, flags, config_file);
  add_pull(app, model_to_pull);
  try {
    app.parse(argc, argv);
    return app.get_subcommands().empty() ? fail("no command was given; try `pagoda serve MODEL`, or --help") : 0;
  } catch (const CLI::Success& help_or_version) {
    return app.exit(help_or_version);
  } catch (const CLI::ParseError& error) {
    return fail(fmt::format("{}; see --help", error.what()));
  } catch (const std::exception& error) {
    return fail(error.what());
  }
}

}  // namespace pagoda
