// The methods of Python's `str`.
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/format.h"
#include "text/jinja/unicode.h"

namespace pagoda::jinja {
namespace {

Value to_list(const Call& call, const Pieces& pieces) {
  return make_list(call.context, Values(pieces.begin(), pieces.end()));
}

// The subject, split at the first argument.
Pieces split_subject(const Call& call, Side from, int64_t max_splits) {
  const std::string_view separator = call.context.scan(call.required(0).string());
  if (is_empty(separator)) throw Error("{} needs a string that is not empty", call.builtin.name);
  Pieces pieces(&call.context);
  split_at(call.context.scan(call.text()), separator, from, max_splits, pieces);
  return pieces;
}

template <Side kSide>
Value strip_ends(const Call& call) {
  std::optional<std::string_view> characters;
  if (!call.optional(0).is<None>()) characters = call.optional(0).string();
  const std::string_view rest = strip(call.text(), kSide, characters);
  call.context.step(call.text().size() - rest.size() + characters.value_or("").size());
  return call.like_subject(rest);
}

template <Side kFrom>
Value split(const Call& call) {
  const int64_t max_splits = call.optional(1, -1).integer();
  if (!call.optional(0).is<None>()) return to_list(call, split_subject(call, kFrom, max_splits));
  Pieces words(&call.context);
  call.context.step(call.text().size());
  split_words(call.text(), kFrom, max_splits, words);
  return to_list(call, words);
}

Value splitlines(const Call& call) {
  Pieces lines(&call.context);
  call.context.step(call.text().size());
  split_lines(call.text(), call.optional(0).is_true(), lines);
  return to_list(call, lines);
}

template <Side kFrom>
Value partition(const Call& call) {
  const Pieces pieces = split_subject(call, kFrom, 1);
  std::array<Value, 3> parts{"", "", ""};
  parts[kFrom == Side::kLeft ? 0 : 2] = call.subject;
  if (pieces.size() == 2) parts = {pieces[0], call.required(0), pieces[1]};
  return make_list(call.context, parts, List::Kind::kTuple);
}

template <Side kFrom>
Value find(const Call& call) {
  const Pieces pieces = split_subject(call, kFrom, 1);
  return pieces.size() == 2 ? static_cast<int64_t>(count_characters(pieces[0])) : -1;
}

Value index(const Call& call) {
  const Value position = find<Side::kLeft>(call);
  if (position.integer() < 0) throw Error("index: the substring is not in the string");
  return position;
}

Value count(const Call& call) { return std::ssize(split_subject(call, Side::kLeft, -1)) - 1; }

Value replace(const Call& call) {
  const int64_t max_count = call.optional(2, -1).integer();
  Pieces pieces(&call.context);
  if (is_empty(call.required(0).string())) {
    pieces.emplace_back("");
    split_characters(call.text(), pieces);
    pieces.emplace_back("");
  } else {
    pieces = split_subject(call, Side::kLeft, max_count);
  }
  std::string out;
  for (int64_t i = 0; i < std::ssize(pieces); ++i) {
    if (i > 0 && (max_count < 0 || i <= max_count)) append(out, call.required(1).string());
    append(out, pieces[i]);
  }
  return call.like_subject(call.context.store(out));
}

// The argument is a string, or a tuple of strings to choose from.
template <bool (*kHasAffix)(std::string_view, std::string_view)>
Value has_any(const Call& call) {
  const Value argument = call.required(0);
  const List affixes = argument.list() ? *argument.list() : List{.array = &argument, .size = 1};
  for (int64_t i = 0; i < affixes.size; ++i) {
    call.context.step(1 + affixes[i].string().size());
    if (kHasAffix(call.text(), affixes[i].string())) return true;
  }
  return false;
}

Value removeprefix(const Call& call) {
  const auto size = static_cast<int64_t>(count_characters(call.context.scan(call.required(0).string())));
  return has_any<has_prefix>(call).is_true() ? get_slice(call.context, call.subject, size, None{}, 1) : call.subject;
}

Value removesuffix(const Call& call) {
  const auto size = static_cast<int64_t>(count_characters(call.context.scan(call.required(0).string())));
  const bool found = size > 0 && has_any<has_suffix>(call).is_true();
  return found ? get_slice(call.context, call.subject, 0, -size, 1) : call.subject;
}

template <Case kCase>
Value to_case(const Call& call) {
  call.context.step(call.text().size());
  return call.like_subject(call.context.store(change_case(call.text(), kCase)));
}

template <bool (*... kClasses)(int32_t)>
Value consists_of(const Call& call) {
  for (std::string_view rest = call.text(); !is_empty(rest); call.context.step()) {
    const int32_t code = pop_front(rest);
    if (!(kClasses(code) || ...)) return false;
  }
  return !is_empty(call.text());
}

Value join(const Call& call) {
  return invoke(call.context, filter_named("join"), call.required(0), {{&call.subject, 1}});
}

Value format(const Call& call) {
  const Dict* named = call.add_keywords(make_dict(call.context));
  return format_braces(call.context, call.text(), call.arguments.positional, *named);
}

constexpr Builtin kMethods[] = {
    {"capitalize", to_case<Case::kCapitalized>},
    {"count", count, {"sub"}},
    {"endswith", has_any<has_suffix>, {"suffix"}},
    {"find", find<Side::kLeft>, {"sub"}},
    {"format", format, {"*"}},
    {"index", index, {"sub"}},
    {"isalnum", consists_of<is_letter, is_digit>},
    {"isalpha", consists_of<is_letter>},
    {"isdigit", consists_of<is_digit>},
    {"isspace", consists_of<is_space>},
    {"join", join, {"iterable"}},
    {"lower", to_case<Case::kLower>},
    {"lstrip", strip_ends<Side::kLeft>, {"chars"}},
    {"partition", partition<Side::kLeft>, {"sep"}},
    {"removeprefix", removeprefix, {"prefix"}},
    {"removesuffix", removesuffix, {"suffix"}},
    {"replace", replace, {"old", "new", "count"}},
    {"rfind", find<Side::kRight>, {"sub"}},
    {"rpartition", partition<Side::kRight>, {"sep"}},
    {"rsplit", split<Side::kRight>, {"sep", "maxsplit"}},
    {"rstrip", strip_ends<Side::kRight>, {"chars"}},
    {"split", split<Side::kLeft>, {"sep", "maxsplit"}},
    {"splitlines", splitlines, {"keepends"}},
    {"startswith", has_any<has_prefix>, {"prefix"}},
    {"strip", strip_ends<Side::kBoth>, {"chars"}},
    {"title", to_case<Case::kTitle>},
    {"upper", to_case<Case::kUpper>},
};

}  // namespace

std::span<const Builtin> string_methods() { return kMethods; }

}  // namespace pagoda::jinja
