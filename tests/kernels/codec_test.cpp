#include "kernels/codec.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/file.h"
#include "kernels/quantize.h"
#include "kernels/reference/specimens.h"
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

TEST(Codec, QuantisesAsTheGgufPackageDoes) {
  const auto cases = nlohmann::json::parse(read_text_file(test::golden("codecs.json"))).at("quantized");
  const auto values = cases.at("values").get<std::vector<float>>();
  const TensorView tensor{DType::kF32, 5, 32, reinterpret_cast<const std::byte*>(values.data())};
  for (const DType type : {DType::kQ8_0, DType::kQ4_0}) {
    const auto expected = cases.at(info(type).name).get<std::vector<uint8_t>>();
    std::vector<uint8_t> bytes(expected.size());
    quantize(tensor, type, std::as_writable_bytes(std::span(bytes)), 1);
    EXPECT_EQ(bytes, expected) << info(type).name;
  }
}

TEST(Codec, QuantisesEveryFloatTypeTransposedOrNotOnSeveralThreads) {
  std::mt19937 random(1);
  for (const DType type : {DType::kF32, DType::kF16, DType::kBF16}) {
    const RandomTensor stored(type, 160, 96, random);
    for (const TensorView& tensor : {stored.view(), stored.view().transposed()}) {
      TensorView result{DType::kQ8_0, tensor.rows, tensor.columns};
      std::vector<std::byte> bytes(result.size_bytes());
      result.data = bytes.data();
      quantize(tensor, result.type, bytes, 3);
      EXPECT_LT(relative_error(dequantize(result), dequantize(tensor)), 0.02) << info(type).name;
    }
  }
}

TEST(Codec, EveryF16SurvivesTheWayThroughAFloat) {
  for (uint16_t bits = 0; bits <= 0x7C00; ++bits) {
    ASSERT_EQ(float_to_f16(f16_to_float(bits)), bits);
    ASSERT_EQ(float_to_f16(-f16_to_float(bits)), bits | 0x8000);
  }
}

}  // namespace
}  // namespace pagoda
