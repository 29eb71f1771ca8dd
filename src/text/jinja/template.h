// A Jinja template that renders as it does in Jinja2, set up the way `transformers` does for chat templates.
#pragma once

#include <string>
#include <string_view>

#include "text/jinja/syntax.h"

namespace pagoda::jinja {

// Safe to use from several threads. An Error names `origin` and a line, unless the template itself raised it.
class Template {
 public:
  Template(std::string_view source, std::string origin);

  // `variables` belongs to `context`. The result keeps the barriers of the strings that went into it.
  std::string render(Context& context, const Dict& variables) const;

 private:
  std::string origin_;
  Block program_;
};

}  // namespace pagoda::jinja
