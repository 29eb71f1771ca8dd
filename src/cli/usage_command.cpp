#include "cli/usage_command.h"

#include "cli/store_flags.h"
#include "users/store.h"

namespace pagoda {

void add_usage_command(CLI::App& app) {
  struct Arguments : StoreFlags {
    std::optional<std::string> user, since, until;
  };
  const auto given = std::make_shared<Arguments>();
  CLI::App& command = *app.add_subcommand("usage", "Show the tokens used, by user and day");
  command.add_option("--user", given->user, "Only this user")->type_name("NAME");
  command.add_option("--since", given->since, "The first day, in UTC")->type_name("YYYY-MM-DD");
  command.add_option("--until", given->until, "The last day")->type_name("YYYY-MM-DD");
  given->add_format_to(command);
  given->add_place_to(command);
  command.callback([given] {
    UsageFilter filter{.name = given->user};
    if (given->since) filter.since = parse_day("--since", *given->since);
    if (given->until) filter.until = parse_day("--until", *given->until);
    fmt::print("{}", usage_table(UserStore(given->data_dir()).usage(filter)).write(given->format()));
  });
}

}  // namespace pagoda
