#include "text/reply/habits.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace pagoda::reply {
namespace {

constexpr std::string_view kArguments = R"({"city":"Oslo"})";

Json sample() {
  return Json::parse(R"({"add_generation_prompt": true,
      "tools": [{"type": "function", "function": {"name": "probe", "description": "ProbeDescription",
                 "parameters": {"type": "object", "properties": {"city": {"type": "string", "description": "."}}}}}],
      "messages": [
        {"role": "user", "content": "Hello"},
        {"role": "assistant", "content": "", "tool_calls": [{"id": "a12345678", "type": "function",
                                               "function": {"name": "probe", "arguments": {"city": "Oslo"}}}]},
        {"role": "tool", "content": "Rain", "tool_call_id": "a12345678"}]})");
}

Json& calls_of(Json& variables) { return variables["messages"][1]["tool_calls"]; }

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

class Prober {
 public:
  explicit Prober(const ChatTemplate& chat_template) : template_(chat_template) {}

  Habits habits() {
    Json system = Json::parse(R"({"messages": [{"role": "system", "content": "ProbeSystem"},
                                               {"role": "user", "content": "Hello"}]})");
    habits_.takes_system_message = has(render(system), "ProbeSystem");
    if (find_call_syntax()) {
      find_needs();
    } else {
      find_listing();
    }
    for (const ReasoningSyntax& tags : reasoning_tags()) {
      if (has(template_.source(), tags.open) || has(template_.source(), tags.close)) habits_.reasoning = &tags;
    }
    if (habits_.calls->channels) habits_.reasoning = habits_.calls->channels;
    return habits_;
  }

 private:
  // Without white space. Empty if the template refuses.
  std::string render(const Json& variables) const {
    try {
      std::string text = template_.render(variables);
      std::erase_if(text, [](char c) { return c == ' ' || c == '\n' || c == '\t'; });
      return text;
    } catch (const Error&) {
      return {};
    }
  }

  bool find_call_syntax() {
    for (const bool as_text : {false, true}) {
      if (as_text) calls_of(sample_)[0]["function"]["arguments"] = kArguments;
      const std::string text = render(sample_);
      if (!has(text, kArguments) || !has(text, "ProbeDescription")) continue;
      for (const CallSyntax& syntax : call_syntaxes()) {
        if (!has(text, syntax.sign)) continue;
        habits_.calls = &syntax;
        habits_.lists_tools = habits_.replays_calls = true;
        habits_.needs_text_arguments = as_text;
        return true;
      }
    }
    return false;
  }

  void find_needs() {
    Json two_calls = sample_;
    Json second = calls_of(two_calls)[0];
    second["function"]["name"] = "ProbeSecond";
    calls_of(two_calls).push_back(second);
    habits_.needs_one_call_a_message = !has(render(two_calls), "ProbeSecond");

    Json interrupted = sample_;
    interrupted["messages"].push_back(sample_["messages"][0]);
    habits_.needs_answer_to_results = render(interrupted).empty();

    Json bare_tool = sample_;
    bare_tool["tools"][0]["function"] = {{"name", "probe"}};
    habits_.needs_whole_tools = render(bare_tool).empty();

    Json talkative = sample_;
    talkative["messages"][1].update({{"content", "So"}, {"reasoning_content", "Hm"}});
    habits_.needs_reasoning_or_content = render(talkative).empty();
  }

  // A template may ask for calls in Hermes's syntax, and yet replay only content, as SmolLM3's does.
  void find_listing() {
    if (has(template_.source(), "<|channel|>") && has(template_.source(), "<|message|>")) {
      habits_.calls = &harmony();
      habits_.lists_tools = habits_.replays_calls = true;
      return;
    }
    for (const char* variable : {"tools", "xml_tools"}) {
      Json variables = sample();
      variables[variable] = sample()["tools"];
      const std::string text = render(variables);
      if (!has(text, "ProbeDescription") || !has(text, R"(<tool_call>{"name")") || !has(text, "Rain")) continue;
      habits_.lists_tools = true;
      habits_.tools_variable = variable;
      return;
    }
  }

  const ChatTemplate& template_;
  Json sample_ = sample();
  Habits habits_;
};

}  // namespace

Habits find_habits(const ChatTemplate& chat_template) { return Prober(chat_template).habits(); }

}  // namespace pagoda::reply
