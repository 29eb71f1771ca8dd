#include "cli/inspect_command.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <nlohmann/json.hpp>

#include "base/units.h"
#include "cli/bars.h"
#include "formats/diagnose.h"
#include "formats/locate.h"
#include "model/description.h"

namespace pagoda {
namespace {

struct InspectOptions {
  std::string model;
  bool tensors = false;
  bool json = false;
};

// A name from a file, with its control characters escaped.
std::string printable(const Json& text) {
  const std::string quoted = in_quotes(text.get<std::string>());
  return quoted.substr(1, quoted.size() - 2);
}

std::string count_of(const Json& value) { return value.is_null() ? "unknown" : format_count(value); }

void print_row(std::string_view label, const std::string& text) { fmt::print("{:<14}{}\n", label, text); }

void print_blueprint(const Json& report) {
  const auto count = [&](const char* key) { return count_of(report[key]); };
  print_row("family", printable(report["family"]));
  print_row("layers", count("layers"));
  print_row("width", count("hidden_size"));
  print_row("attention", fmt::format("{}: {} query and {} KV heads of {}", printable(report["attention"]),
                                     count("heads"), count("kv_heads"), count("head_dim")));
  print_row("feed-forward", report["experts"] == 0 ? count("feed_forward_size")
                                                   : fmt::format("{} experts of {}; a token uses {}", count("experts"),
                                                                 count("feed_forward_size"), count("active_experts")));
  print_row("context", count("context") + " tokens");
  if (!report["window"].is_null()) {
    print_row("window", fmt::format("{} tokens, in {} of the layers", count("window"), count("window_layers")));
  }
  print_row("vocabulary", count("vocabulary"));
  if (const Json& tied = report["tied_output"]; !tied.is_null())
    print_row("output", tied == true ? "tied to the embedding" : "not tied");
}

std::string origin_of_count(const Json& report) {
  const Json &config = report["parameters_from_config"], &headers = report["parameters_from_headers"];
  if (config.is_null() || headers.is_null())
    return config.is_null() ? "counted from the headers" : "counted from the config";
  if (report["counts_agree"] == true) return "the config and the headers agree";
  return fmt::format("the config and the headers disagree: {} against {}", count_of(config), count_of(headers));
}

void print_parameters(const Json& report) {
  if (report["parameters"].is_null()) return print_row("parameters", "unknown");
  print_row("parameters", fmt::format("{} ({})", count_of(report["parameters"]), origin_of_count(report)));
  const Json& parts = report["parameters_by_part"];
  std::vector<Bar> bars{{"embedding and output", parts["embedding"].get<uint64_t>() + parts["output"].get<uint64_t>()},
                        {"attention", parts["attention"]},
                        {"feed-forward", parts["feed_forward"]},
                        {"norms", parts["norms"]}};
  if (parts["other"] != 0) bars.push_back({"other", parts["other"]});
  print_bars(bars, report["parameters"], format_count);
  if (report["experts"] != 0) print_row("active", count_of(report["active_parameters"]) + " for a token");
}

void print_sizes(const Json& report) {
  if (const Json& bits = report["bits_per_weight"]; !bits.is_null()) {
    print_row("weights", fmt::format("{} in {} tensors, {:.2f} bits a weight", format_bytes(report["weights_bytes"]),
                                     count_of(report["tensors"]), bits.get<double>()));
    std::vector<std::string> types;
    for (const auto& [type, bytes] : report["bytes_by_type"].items())
      types.push_back(fmt::format("{} {}", printable(type), format_bytes(bytes)));
    print_row("types", fmt::format("{}", fmt::join(types, ", ")));
  }
  print_row("KV cache",
            fmt::format("{} bytes a token in 16 bits{}{}", count_of(report["kv_bytes_per_token"]),
                        report["window"].is_null() ? "" : ", until the windows are full",
                        report["assumes_plain_attention"] == true ? ", if every layer has plain attention" : ""));
  if (const Json& obstacle = report["obstacle"]; !obstacle.is_null())
    fmt::print("\npagoda cannot serve it: {}\n", obstacle.get<std::string>());
}

void print_tensors(const Json& list) {
  size_t width = 0;
  for (const Json& tensor : list) width = std::max(width, std::min<size_t>(printable(tensor["name"]).size(), 80));
  for (const Json& tensor : list) {
    const std::string shape = fmt::format("{}", fmt::join(tensor["shape"].get<std::vector<uint64_t>>(), " x "));
    fmt::print("{:<{}}  {:<7}  {:<22}  {:>10}\n", printable(tensor["name"]), width, printable(tensor["type"]), shape,
               format_bytes(tensor["bytes"]));
  }
}

void inspect(const InspectOptions& options) {
  const PeekedModel model = peek_model(options.model);
  const ModelDescription description(*model.files);
  Json report{{"model", model.name}};
  report.update(description.report());
  if (options.tensors) report["tensor_list"] = description.tensor_list();
  if (options.json) return fmt::print("{}\n", report.dump(2, ' ', false, Json::error_handler_t::replace));

  fmt::print("{}\n\n", model.name);
  print_blueprint(report);
  fmt::print("\n");
  print_parameters(report);
  fmt::print("\n");
  print_sizes(report);
  if (!options.tensors) return;
  fmt::print("\n");
  print_tensors(report["tensor_list"]);
}

}  // namespace

void add_inspect_command(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("inspect", "Show what is inside a model, without downloading it");
  const auto options = std::make_shared<InspectOptions>();
  command.add_option("MODEL", options->model, "A folder, a .gguf file, a config.json or org/name")
      ->required()
      ->type_name("");
  command.add_flag("--tensors", options->tensors, "List the tensors");
  command.add_flag("--json", options->json, "Print JSON");
  command.callback([options] { inspect(*options); });
}

}  // namespace pagoda
