// The input is a request's body. Each dialect reads it, and writes the reply to a drawn answer.

#include <nlohmann/json.hpp>

#include "fuzz/chat_models.h"
#include "fuzz/fuzz.h"
#include "proto/dialect.h"

namespace pagoda::fuzz {
namespace {

Delta answer_to(const Request& request, size_t seed) {
  if (request.dimensions > 2) throw Error("too many dimensions");  // as the server does
  if (request.embeds) return {.finish = FinishReason::kStop, .embedding = {0.6F, 0.8F}};
  const ChatModel& model = chat_model(seed);
  const bool is_chat = std::holds_alternative<Conversation>(request.prompts.front());
  return draw_answer(model, is_chat ? model.plan(request) : model.format.plan(request, {}), seed);
}

void serve(const Dialect& dialect, const Field& body, size_t seed) {
  const Request request = dialect.read(body);
  PAGODA_CHECK(request.choice_count() > 0);
  const std::unique_ptr<ReplyWriter> writer = dialect.make_writer(request, body);
  const Delta answer = answer_to(request, seed);
  if (request.stream) {
    std::string events;
    writer->append_event(events, answer, {});
    writer->append_end(events, {});
  } else {
    PAGODA_CHECK(Json::accept(writer->whole({&answer, 1}, {})));
  }
}

// A refusal may quote the request, and must be JSON all the same.
template <class Action>
void may_refuse_client(const Action& action) {
  may_refuse([&] {
    try {
      action();
    } catch (const ApiError& error) {
      PAGODA_CHECK(Json::accept(error.json()));
    }
  });
}

}  // namespace

void try_input(std::string_view input) {
  may_refuse_client([&] {
    const std::shared_ptr<const Json> json = shared_json(input);
    for (const Dialect* dialect :
         {&kOpenAiChat, &kOpenAiCompletions, &kOpenAiResponses, &kOpenAiEmbeddings, &kAnthropicMessages}) {
      may_refuse_client([&] { serve(*dialect, Field(*json), input.size()); });
    }
  });
}

}  // namespace pagoda::fuzz
