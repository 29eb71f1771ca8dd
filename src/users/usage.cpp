#include "users/usage.h"

#include <charconv>
#include <nlohmann/json.hpp>

#include "users/user.h"

namespace pagoda {

Day today() { return std::chrono::floor<std::chrono::days>(std::chrono::system_clock::now()); }

std::string format_day(Day day) {
  const std::chrono::year_month_day date(day);
  return fmt::format("{:04}-{:02}-{:02}", int{date.year()}, unsigned{date.month()}, unsigned{date.day()});
}

Day parse_day(std::string_view what, std::string_view text) {
  const auto number = [&](size_t start, size_t digits) {
    int value = 0;
    if (start + digits <= text.size()) std::from_chars(&text[start], &text[start] + digits, value);
    return value;
  };
  const auto date = std::chrono::year(number(0, 4)) / number(5, 2) / number(8, 2);
  if (date.ok() && date.year() > std::chrono::year(0) && format_day(date) == text) return date;
  throw UserError(UserError::Kind::kInvalid, "{} is '{}', but must be a day like 2026-01-31", what, text.substr(0, 40));
}

Tally& Tally::operator+=(const Tally& more) {
  requests += more.requests;
  prompt_tokens += more.prompt_tokens;
  cached_tokens += more.cached_tokens;
  generated_tokens += more.generated_tokens;
  return *this;
}

Table usage_table(std::span<const UsageRow> rows) {
  Table table({"day", "user", "requests", "prompt_tokens", "cached_tokens", "generated_tokens"});
  for (const auto& [day, user, tally] : rows) {
    table.add({day, user, tally.requests, tally.prompt_tokens, tally.cached_tokens, tally.generated_tokens});
  }
  return table;
}

}  // namespace pagoda
