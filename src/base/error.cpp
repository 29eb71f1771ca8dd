#include "base/error.h"

#include <cstdio>
#include <cstdlib>

namespace pagoda {

void check_failed(const char* condition, const char* file, int line) {
  fmt::print(stderr, "pagoda: internal error at {}:{}: `{}` does not hold; please report this\n", file, line,
             condition);
  std::abort();
}

}  // namespace pagoda
