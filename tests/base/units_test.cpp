#include "base/units.h"

#include <gtest/gtest.h>

#include "support/errors.h"

namespace pagoda {
namespace {

TEST(Units, SizesReadAsPeopleTypeThem) {
  for (const char* text : {"4GiB", "4G", "4Gi", "4 gib", " 4096 MiB ", "4294967296"})
    EXPECT_EQ(parse_bytes(text), 4ULL << 30);
  EXPECT_EQ(parse_bytes("4GB"), 4'000'000'000);
  EXPECT_EQ(parse_bytes("1.5KiB"), 1536);
}

TEST(Units, CountsTakeABinarySuffix) {
  EXPECT_EQ(parse_count("32k"), 32768);
  EXPECT_EQ(parse_count("1000"), 1000);
}

TEST(Units, NonsenseIsRefusedByName) {
  for (const char* text : {"", "GiB", "-1G", "4 bananas", "nan", "1,5G", "99999999999T"}) {
    EXPECT_THAT([&] { parse_bytes(text); }, test::fails_with(text, "not a size"));
  }
  for (const char* text : {"4GiB", "32.768", "32,768"}) {
    EXPECT_THAT([&] { parse_count(text); }, test::fails_with(text, "not a count"));
  }
}

TEST(Units, PrintForPeople) {
  EXPECT_EQ(format_bytes(1000), "1000 B");
  EXPECT_EQ(format_bytes(3ULL << 29), "1.5 GiB");
  EXPECT_EQ(format_count(1'002'003), "1,002,003");
}

}  // namespace
}  // namespace pagoda
