// The global functions: Jinja2's own, and the two that `transformers` adds.
#include <chrono>
#include <ctime>

#include "base/units.h"
#include "text/jinja/access.h"
#include "text/jinja/builtins.h"
#include "text/jinja/print.h"

namespace pagoda::jinja {
namespace {

constexpr size_t kMaxTimeBytes = 1024;

// Small enough that the arithmetic of a range and its slices cannot overflow.
constexpr int64_t kMaxRangeBound = int64_t{1} << 60;

Value range(const Call& call) {
  const auto bound = [](const Value& value) {
    const int64_t number = value.integer();
    if (number < -kMaxRangeBound || number > kMaxRangeBound) throw Error("{} is too large for a range", number);
    return number;
  };
  const bool has_start = call.arguments.positional.size() > 1;
  const int64_t start = has_start ? bound(call.required(0)) : 0;
  const int64_t step = bound(call.optional(2, 1));
  if (step == 0) throw Error("a range's step cannot be zero");
  const int64_t size = count_steps(start, bound(call.required(has_start ? 1 : 0)), step);
  if (size > kMaxRangeItems) {
    throw Error("a range of {} items is longer than the limit of {}", format_count(size), format_count(kMaxRangeItems));
  }
  return call.context.make<List>(List::Kind::kRange, nullptr, size, start, step);
}

// From dicts or lists of pairs, and from keywords.
Dict* collect(const Call& call) {
  Dict* dict = make_dict(call.context);
  for (const Value& source : call.arguments.positional) {
    const Value items = source.dict() ? view_of(call.context, *source.dict(), List::Kind::kItems) : source;
    const List pairs = elements(call.context, items);
    call.context.step(pairs.size);
    for (int64_t i = 0; i < pairs.size; ++i) {
      const List pair = elements(call.context, pairs[i]);
      if (pair.size != 2) pairs[i].fail("a key and a value");
      dict->set(pair[0], pair[1]);
    }
  }
  return call.add_keywords(dict);
}

Value raise_exception(const Call& call) { throw Refusal("{}", to_string(call.context, call.required(0))); }

Value strftime_now(const Call& call) {
  const std::time_t now = std::chrono::system_clock::to_time_t(std::chrono::system_clock::now());
  std::tm local{};
  localtime_r(&now, &local);
  const std::string format(call.context.scan(call.required(0).string()));
  std::array<char, kMaxTimeBytes> text{};
  const size_t size = std::strftime(text.data(), text.size(), format.c_str(), &local);
  if (size == 0 && !format.empty()) throw Error("strftime_now gives nothing, or over {} bytes", kMaxTimeBytes);
  return call.context.store({text.data(), size});
}

constexpr Builtin kFunctions[] = {
    {"dict", [](const Call& call) -> Value { return collect(call); }, {"*"}},
    {"namespace", [](const Call& call) -> Value { return Namespace{collect(call)}; }, {"*"}},
    {"raise_exception", raise_exception, {"message"}},
    {"range", range, {"start", "stop", "step"}},
    {"strftime_now", strftime_now, {"format"}},
};

}  // namespace

std::span<const Builtin> functions() { return kFunctions; }

}  // namespace pagoda::jinja
