// The values of `format` that we know, each as a pattern.
#include <map>

#include "text/grammar/pattern.h"

namespace pagoda::grammar {
namespace {

std::string date() {
  const std::string by_four = "(0[48]|[2468][048]|[13579][26])";
  const std::string day = R"((0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)";
  return fmt::format(R"(((?!0000)\d{{4}}-({0})|(\d\d{1}|{1}00)-02-29))", day, by_four);
}

std::string ipv4() { return fmt::format(R"({0}(\.{0}){{3}})", R"((25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d))"); }

std::string ipv6() {
  const std::string group = "[0-9a-fA-F]{1,4}";
  const auto groups = [&](int least, int most) {
    return most == 0 ? "" : fmt::format("({0}(:{0}){{{1},{2}}})", group, least - 1, most - 1);
  };
  std::string pattern = groups(8, 8);
  for (int before = 0; before < 8; ++before) {
    pattern += fmt::format("|{}::({})?", groups(before, before), groups(1, 7 - before));
  }
  return pattern;
}

std::string uuid(std::string_view version, std::string_view variant) {
  return fmt::format("{0}{{8}}-{0}{{4}}-{1}{0}{{3}}-{2}{0}{{3}}-{0}{{12}}", "[0-9a-fA-F]", version, variant);
}

std::map<std::string_view, std::string> all_formats() {
  const std::string clock = R"(([01]\d|2[0-3]):[0-5]\d)";
  const std::string time = clock + R"(:[0-5]\d(\.\d{1,9})?(Z|[+-])" + clock + ")";
  const std::string period = R"(T(\d{1,9}H(\d{1,9}M(\d{1,9}S)?)?|\d{1,9}M(\d{1,9}S)?|\d{1,9}S))";
  const std::string days = R"((\d{1,9}D|\d{1,9}M(\d{1,9}D)?|\d{1,9}Y(\d{1,9}M(\d{1,9}D)?)?))";
  const std::string label = "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*";
  const std::string email = R"([\w%+'-]+(\.[\w%+'-]+)*@()" + label + R"(\.)+[a-zA-Z]{2,})";
  const std::string plain = R"(([\w.~!$&'()*+,;=-]|%[0-9a-fA-F]{2}))";
  const std::string path = fmt::format("({0}|[:@/?])*(#({0}|[:@/?])*)?", plain);
  const std::string authority = fmt::format(R"(({0}+(:{0}*)?@)?{0}+(:\d{{1,5}})?)", plain);
  const std::string uri = fmt::format("[a-z][a-z0-9+.-]*:(//({}|(?=/))(?=[/?#]|$)|(?={}))", authority, plain) + path;
  const auto base64 = [](std::string_view digit) { return fmt::format("({0}{{4}})*({0}{{2}}==|{0}{{3}}=)?", digit); };

  std::map<std::string_view, std::string> formats{
      {"date", date()},
      {"time", time},
      {"date-time", date() + "T" + time},
      {"duration", fmt::format(R"(P({0}({1})?|{1}|\d{{1,9}}W))", days, period)},
      {"email", email},
      {"name-email", R"([a-zA-Z]+( [a-zA-Z]+)* <)" + email + ">"},
      {"hostname", fmt::format(R"({0}(\.{0}){{0,5}})", "(?!..--)[a-zA-Z0-9]([a-zA-Z0-9-]{0,38}[a-zA-Z0-9])?")},
      {"ipv4", ipv4()},
      {"ipv6", ipv6()},
      {"ipvanyaddress", ipv4() + "|" + ipv6()},
      {"ipv4interface", ipv4() + R"(/(3[0-2]|[12]?\d))"},
      {"ipv6interface", fmt::format(R"(({})/(12[0-8]|1[01]\d|[1-9]?\d))", ipv6())},
      {"uri", uri},
      {"multi-host-uri", uri},
      {"url", uri},
      {"uri-reference", fmt::format("{}|(?!//|[^/?#]*:){}", uri, path)},
      {"uuid", uuid("[0-9a-fA-F]", "[0-9a-fA-F]")},
      {"base64", base64("[A-Za-z0-9+/]")},
      {"base64url", base64(R"([\w-])")}};
  for (const std::string_view name : {"uuid1", "uuid3", "uuid4", "uuid5", "uuid6", "uuid7", "uuid8"}) {
    formats[name] = uuid(name.substr(4), "[89abAB]");
  }
  for (const char* name : {"binary", "password", "path", "file-path", "directory-path"}) formats[name] = "[^]*";
  return formats;
}

}  // namespace

std::optional<std::string> pattern_of_format(std::string_view format) {
  static const std::map<std::string_view, std::string> formats = all_formats();
  const auto entry = formats.find(format);
  return entry == formats.end() ? std::nullopt : std::optional(entry->second);
}

}  // namespace pagoda::grammar
