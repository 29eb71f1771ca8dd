#include "kernels/codec.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "support/files.h"

namespace pagoda {
namespace {

TEST(Codec, EveryTypeReadsAsInTheGgufPackage) {
  const auto cases = nlohmann::json::parse(read_text_file(test::golden("codecs.json")));
  for (const DTypeInfo& type : kDTypes) {
    const auto bytes = cases.at(type.name).at("bytes").get<std::vector<uint8_t>>();
    const auto values = cases.at(type.name).at("values").get<std::vector<float>>();
    const TensorView tensor{type.type, 1, std::ssize(values), reinterpret_cast<const std::byte*>(bytes.data())};
    EXPECT_THAT(dequantize(tensor), testing::Pointwise(testing::FloatEq(), values)) << type.name;
  }
}

}  // namespace
}  // namespace pagoda
