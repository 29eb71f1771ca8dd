// The dialect of /v1/embeddings.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <bit>
#include <cmath>
#include <numeric>

#include "proto/dialect.h"
#include "proto/json_text.h"
#include "proto/limits.h"
#include "proto/options.h"

namespace pagoda {
namespace {

constexpr Unsupported kUnsupported[] = {{"normalize", "[true]"}, {"truncate_prompt_tokens"}};

Request read_request(const Field& body) {
  refuse_unsupported(body, kUnsupported);
  Request request{.model = body["model"].text_or(""),
                  .prompts = read_raw_prompts(body, "input", kMaxChoicesPerRequest),
                  .max_tokens = 0,
                  .embeds = true,
                  .dimensions = body["dimensions"].integer(1),
                  .background = body["service_tier"].text_or("") == "flex"};
  for (Prompt& prompt : request.prompts) {
    if (auto* raw = std::get_if<RawText>(&prompt)) raw->add_suffix = raw->add_bos;
  }
  return request;
}

std::vector<float> unit_vector(std::span<const float> vector) {
  const double length = std::sqrt(std::inner_product(vector.begin(), vector.end(), vector.begin(), 0.0));
  if (!std::isfinite(length)) throw Error("the model gave an embedding that is not finite");
  std::vector<float> unit(vector.begin(), vector.end());
  if (length == 0) return unit;
  for (float& value : unit) value = static_cast<float>(value / length);
  return unit;
}

std::string base64(std::span<const float> vector) {
  static_assert(std::endian::native == std::endian::little);
  std::string text((vector.size_bytes() + 2) / 3 * 4 + 1, '\0');
  text.resize(EVP_EncodeBlock(reinterpret_cast<unsigned char*>(text.data()),
                              reinterpret_cast<const unsigned char*>(vector.data()),
                              static_cast<int>(vector.size_bytes())));
  return text;
}

class EmbeddingWriter final : public ReplyWriter {
 public:
  EmbeddingWriter(const Request& request, bool as_base64)
      : model_(request.model), dimensions_(request.dimensions), as_base64_(as_base64) {}

  std::string whole(std::span<const Delta> choices, const Usage& usage) override {
    std::string out = fmt::format(R"({{"object":"list","model":{},"data":)", json_string(model_));
    append_array(out, choices, [&](const Delta& choice) {
      const std::span all(choice.embedding);
      const std::vector<float> vector = unit_vector(dimensions_ ? all.first(*dimensions_) : all);
      append(out, R"({{"object":"embedding","index":{},"embedding":{}}})", choice.choice,
             as_base64_ ? json_string(base64(vector)) : fmt::format("[{}]", fmt::join(vector, ",")));
    });
    append(out, R"(,"usage":{{"prompt_tokens":{0},"total_tokens":{0}}}}})", usage.prompt_tokens);
    return out;
  }

 private:
  std::string model_;
  std::optional<int> dimensions_;
  bool as_base64_;
};

std::unique_ptr<ReplyWriter> make_writer(const Request& request, const Field& body) {
  return std::make_unique<EmbeddingWriter>(request, body["encoding_format"].one_of({"float", "base64"}) == "base64");
}

}  // namespace

const Dialect kOpenAiEmbeddings{read_request, make_writer};

}  // namespace pagoda
