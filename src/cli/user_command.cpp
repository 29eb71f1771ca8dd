#include "cli/user_command.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/units.h"
#include "cli/store_flags.h"
#include "users/store.h"

namespace pagoda {
namespace {

struct Arguments : StoreFlags {
  std::string name;
  Json changes = Json::object();
};

// What is not of the field's kind stays text, for the field to refuse in its own words.
Json value_of(const UserField& field, const std::string& text) {
  if (text == "none") return nullptr;
  if (field.kind == UserField::Kind::kText) return text;
  if (Json number = Json::parse(text, nullptr, false); number.is_number()) return number;
  try {
    return parse_count(text);
  } catch (const Error&) {
    return text;
  }
}

void add_settings(CLI::App& command, Json& changes) {
  for (const UserField& field : user_fields()) {
    const std::string key(field.name);
    const std::string help(field.help);
    std::string flag = key;
    std::ranges::replace(flag, '_', '-');
    if (field.kind == UserField::Kind::kFlag) {
      const auto take = [&changes, key](int64_t count) { changes[key] = count > 0; };
      command.add_flag_function(fmt::format("--{0},!--no-{0}", flag), take, help);
    } else {
      const auto take = [&changes, &field, key](const std::string& text) { changes[key] = value_of(field, text); };
      command.add_option_function<std::string>("--" + flag, take, help)
          ->type_name(field.kind == UserField::Kind::kText ? "NAME" : "N");
    }
  }
}

void print_key(const std::string& key) {
  fmt::print("{}\n", key);
  if (std::fflush(stdout) != 0) throw Error("the key could not be printed; `pagoda user rotate` makes another");
}

void add(UserStore& store, const Arguments& given) { print_key(store.add(given.name, given.changes)); }

void list(UserStore& store, const Arguments& given) {
  fmt::print("{}", user_table(store.users()).write(given.format()));
}

void set(UserStore& store, const Arguments& given) {
  if (given.changes.empty()) throw Error("no setting was given; see `pagoda user set --help`");
  store.set(given.name, given.changes);
}

void rotate(UserStore& store, const Arguments& given) { print_key(store.rotate(given.name)); }

void remove(UserStore& store, const Arguments& given) { store.remove(given.name); }

}  // namespace

void add_user_command(CLI::App& app) {
  const auto given = std::make_shared<Arguments>();
  CLI::App& user = *app.add_subcommand("user", "Add, list, change and remove users");
  user.require_subcommand(0, 1)->callback([&user] {
    if (user.get_subcommands().empty()) throw Error("`user` needs one of add, list, set, rotate and remove");
  });
  const auto command = [&](const char* name, const char* help, void (*run)(UserStore&, const Arguments&)) -> CLI::App& {
    CLI::App& added = *user.add_subcommand(name, help);
    if (run != list) added.add_option("NAME", given->name, "The user's name")->required()->type_name("");
    given->add_place_to(added);
    return *added.callback([given, run] {
      UserStore store(given->data_dir());
      run(store, *given);
    });
  };
  add_settings(command("add", "Add a user, and print their key", add), given->changes);
  given->add_format_to(command("list", "Show the users and their settings", list));
  add_settings(command("set", "Change a user's settings; `none` lifts a limit", set), given->changes);
  command("rotate", "Replace a user's key, and print the new one", rotate);
  command("remove", "Remove a user, and end their requests", remove);
}

}  // namespace pagoda
