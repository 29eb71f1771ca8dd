#include "proto/openai_models.h"

#include "proto/json_text.h"

namespace pagoda {

std::string model_json(const ModelCard& card) {
  return fmt::format(R"({{"id":{},"object":"model","created":{},"owned_by":"pagoda","max_model_len":{},"parent":{}}})",
                     json_string(card.id), card.created, card.context_tokens, string_or_null(card.parent));
}

std::string model_list_json(std::span<const ModelCard> cards) {
  std::string out = R"({"object":"list","data":)";
  append_array(out, cards, [&](const ModelCard& card) { out += model_json(card); });
  return out + '}';
}

}  // namespace pagoda
