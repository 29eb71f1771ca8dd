#include "cli/manual.h"

#include <fmt/core.h>

#include <CLI/CLI.hpp>

namespace pagoda {
namespace {

constexpr std::string_view kClosing = R"(.SH ENVIRONMENT
Each flag of \fBserve\fR is also a variable, like \fBPAGODA_KV_SIZE\fR, and a key in the TOML file, like \fBkv\-size\fR.
Downloads follow \fBHF_HOME\fR, \fBHF_TOKEN\fR, \fBHF_ENDPOINT\fR and \fBHF_HUB_OFFLINE\fR.
.SH FILES
.TP
.I /etc/pagoda/pagoda.toml
The settings of \fBpagoda.service\fR.
.TP
.I ~/.local/state/pagoda
Users and their usage.
.SH EXIT STATUS
0, also after SIGINT or SIGTERM. Any failure is one line on standard error, and 1.
.SH SEE ALSO
The manual in \fI/usr/share/doc/pagoda\fR.
)";

// Safe at the start of a line.
std::string roff(std::string_view text) {
  std::string out = "\\&";
  for (const char letter : text) {
    if (letter == '-' || letter == '\\') out += '\\';
    out += letter;
  }
  return out;
}

void describe(const CLI::App& command, const std::string& words, std::string& out) {
  out += fmt::format(".SS {}\n{}.\n", words, roff(command.get_description()));
  for (const CLI::Option* option : command.get_options()) {
    if (option == command.get_help_ptr()) continue;
    const bool takes_value = option->nonpositional() && option->get_expected_min() > 0;
    out += fmt::format(".TP\n\\fB{}\\fR \\fI{}\\fR\n{}\n", roff(option->get_name(option->get_positional(), true)),
                       roff(takes_value ? option->get_type_name() : ""), roff(option->get_description()));
  }
  for (const CLI::App* inner : command.get_subcommands({})) describe(*inner, words + " " + inner->get_name(), out);
}

}  // namespace

std::string manual_page(const CLI::App& app) {
  std::string out = fmt::format(
      ".TH PAGODA 1 \"\" \"{}\"\n.SH NAME\npagoda \\- {}\n.SH SYNOPSIS\n\\fBpagoda\\fR \\fICOMMAND\\fR [\\fIMODEL\\fR] "
      "[\\fIFLAG\\fR]...\n.SH COMMANDS\n",
      app.version(), app.get_description());
  for (const CLI::App* command : app.get_subcommands({})) describe(*command, "pagoda " + command->get_name(), out);
  return out.append(kClosing);
}

}  // namespace pagoda
