// Reads a JSON Schema: checks its keywords, follows its references, and multiplies out its combinations.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "text/grammar/limits.h"

namespace pagoda::grammar {

// A bit for each. A set that has `kFraction` has `kInteger` too.
enum Type : unsigned { kNull = 1, kBoolean = 2, kInteger = 4, kFraction = 8, kString = 16, kArray = 32, kObject = 64 };
inline constexpr unsigned kAllTypes = 127;

Type type_of(const Json& value);

// Parts of a schema that one value must all follow.
using Schemas = std::vector<const Json*>;

const Json* find_key(const Json& object, std::string_view key);

// One way to follow some schemas: objects whose own keywords all apply, with no reference or combination left to do.
struct Alternative {
  struct Rival {
    const Json* owner;   // which has the `oneOf`
    const Json* branch;  // another than the one taken, which the value must not follow

    auto operator<=>(const Rival&) const = default;
  };

  auto operator<=>(const Alternative&) const = default;

  Schemas values_of(std::string_view keyword) const;
  int greatest(std::string_view keyword) const;  // of a count; 0 without one
  int least(std::string_view keyword) const;     // of a count; `kUnbounded` without one

  unsigned allowed_types() const;
  unsigned intended_types() const;  // without a `type`, those that its keywords are about

  Schemas parts;  // in the order met, which is the order of their properties
  std::vector<Rival> rivals;
};

class Schema {
 public:
  // Both must outlive it.
  Schema(const Json& root, Budget& budget) : root_(root), budget_(budget) {}

  // Throws an Error for a keyword that is malformed or cannot be enforced.
  std::vector<Alternative> expand(const Schemas& schemas);

  // The values that `enum` and `const` leave, if there is either.
  std::optional<Schemas> literals(const Alternative& alternative);

  // An Error that names the keyword, and says where `part` is.
  [[noreturn]] void refuse(const Json& part, std::string_view keyword, std::string_view reason) const;

  // The result of `compile`, whose Error is blamed on the keyword.
  template <class Compile>
  auto blaming(const Json& part, std::string_view keyword, const Compile& compile) const {
    try {
      return compile();
    } catch (const Error& error) {
      refuse(part, keyword, error.what());
    }
  }

 private:
  using Alternatives = std::vector<Alternative>;

  void check(const Json& part) const;
  const Json& resolve(const Json& part, const std::string& reference) const;
  void apply(const Json& part, Alternatives& alternatives, int depth);
  void branch(const Json& part, std::string_view keyword, Alternatives& alternatives, int depth);

  const Json& root_;
  Budget& budget_;
};

}  // namespace pagoda::grammar
