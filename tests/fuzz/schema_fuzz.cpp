// The input is a JSON Schema. An answer that its masks let end must be JSON.

#include <nlohmann/json.hpp>

#include "fuzz/chat_models.h"
#include "fuzz/fuzz.h"

namespace pagoda::fuzz {

void try_input(std::string_view input) {
  const ChatModel& model = chat_model(0);
  Request request{.prompts = {RawText{}}};
  request.rules.schema = shared_json(input);
  const ReplyPlan plan = model.format.plan(request, {});
  for (const size_t seed : {input.size(), std::hash<std::string_view>()(input)}) {
    const Delta answer = draw_answer(model, plan, seed);
    if (answer.finish == FinishReason::kStop) PAGODA_CHECK(Json::accept(answer.text_of(Piece::Kind::kContent)));
  }
}

}  // namespace pagoda::fuzz
