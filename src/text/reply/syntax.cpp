#include "text/reply/syntax.h"

namespace pagoda::reply {
namespace {

constexpr unsigned kInCall = kCalls | kObject | kHeader | kArguments;
constexpr unsigned kOutsideReasoning = kStart | kContent | kInCall;
constexpr unsigned kOutsideHeader = kStart | kReasoning | kContent | kCalls | kObject | kArguments;

// Once content has begun, a tag is something that the model talks about.
ReasoningSyntax tags(std::string_view open, std::string_view close) {
  return {
      open, close, {R"([ \n]{0,4})"}, {{kStart | kReasoning, open, kReasoning}, {kStart | kReasoning, close, kStart}}};
}

CallSyntax hermes_syntax() {
  return {.name = "Hermes",
          .sign = R"(<tool_call>{"name":"probe")",
          .switches = {{kOutsideReasoning, "<tool_call>", kCalls}, {kOutsideReasoning, "</tool_call>", kStart}},
          .before_first_name = {R"(<tool_call>\n?\{"name": ?")"},
          .after_content = "<tool_call>",
          .before_later_name = {R"(\n?\{"name": ?")"},
          .before_arguments = {R"(", ?"arguments": ?)"},
          .between_calls = {R"(\}\n?</tool_call>\n{0,2}<tool_call>\n?\{"name": ?")"},
          .after_calls = {R"(\}\n?</tool_call>\n?)"}};
}

CallSyntax harmony_syntax() {
  static const ReasoningSyntax analysis{"<|channel|>analysis<|message|>", "<|end|>", {"<|start|>assistant"}};
  return {
      .name = "Harmony",
      .sign = "to=functions.probe",
      .switches = {{kOutsideHeader | kHeader, "<|start|>", kHeader},
                   {kOutsideHeader | kHeader, "<|channel|>", kHeader},
                   {kStart | kHeader, "<|constrain|>", kHeader},
                   {kStart | kHeader, "<|message|>", kBody},
                   {kOutsideHeader | kHeader, "<|end|>", kStart},
                   {kOutsideHeader | kHeader, "<|call|>", kStart},
                   {kOutsideHeader | kHeader, "<|return|>", kStart}},
      .end_markers = {"<|call|>", "<|return|>"},
      .has_headers = true,
      .channels = &analysis,
      .before_content = {"<|channel|>(final|commentary)<|message|>", "<|channel|>final <|constrain|>json<|message|>"},
      .before_first_name = {R"(<|channel|>commentary to=functions\.)", R"( to=functions\.)"},
      .after_content = "<|end|>",
      .before_later_name = {R"(<|start|>assistant<|channel|>commentary to=functions\.)",
                            R"(<|start|>assistant to=functions\.)"},
      .before_arguments = {" ?<|constrain|>json<|message|>", "( json)?<|message|>",
                           "<|channel|>commentary ?<|constrain|>json<|message|>",
                           "<|channel|>commentary( json)?<|message|>"},
      .after_calls = {""}};
}

CallSyntax mistral_array_syntax() {
  return {.name = "Mistral (array)",
          .sign = "[TOOL_CALLS][{",
          .switches = {{kOutsideReasoning, "[TOOL_CALLS]", kCalls}},
          .has_short_ids = true,
          .before_first_name = {R"([TOOL_CALLS] ?\[\{"name": ?")"},
          .after_content = "[TOOL_CALLS]",
          .before_later_name = {R"( ?\[\{"name": ?")"},
          .before_arguments = {R"(", ?"arguments": ?)"},
          .between_calls = {R"((, ?"id": ?"\w{9}")?\}, ?\{"name": ?")"},
          .after_calls = {R"((, ?"id": ?"\w{9}")?\}\])"}};
}

CallSyntax mistral_syntax() {
  return {.name = "Mistral",
          .sign = "[TOOL_CALLS]probe",
          .switches = {{kOutsideReasoning, "[TOOL_CALLS]", kCalls},
                       {kHeader, "[CALL_ID]", kHeader},
                       {kHeader, "[ARGS]", kBody}},
          .has_headers = true,
          .has_short_ids = true,
          .before_first_name = {"[TOOL_CALLS]"},
          .after_content = "[TOOL_CALLS]",
          .before_later_name = {""},
          .before_arguments = {"[ARGS]", R"([CALL_ID]\w{9}[ARGS])"},
          .between_calls = {"[TOOL_CALLS]"},
          .after_calls = {""}};
}

CallSyntax llama_syntax() {
  return {.name = "Llama 3",
          .sign = R"(>{"name":"probe","parameters":{"city")",
          .switches = {{kOutsideReasoning, "<|python_tag|>", kCalls}},
          .end_markers = {"<|eom_id|>", "<|eot_id|>"},
          .has_bare_calls = true,
          .before_first_name = {R"(\{("type": "function", )?"name": ?")",
                                R"(<|python_tag|>\{("type": "function", )?"name": ?")"},
          .after_content = "<|python_tag|>",
          .before_later_name = {R"(\{("type": "function", )?"name": ?")"},
          .before_arguments = {R"(", ?"parameters": ?)"},
          .between_calls = {R"(\}(; ?|\n{1,2})\{("type": "function", )?"name": ?")"},
          .after_calls = {R"(\})"}};
}

}  // namespace

std::span<const CallSyntax> call_syntaxes() {
  static const std::vector<CallSyntax> all{hermes_syntax(), harmony_syntax(), mistral_array_syntax(), mistral_syntax(),
                                           llama_syntax()};
  return all;
}

const CallSyntax& hermes() { return call_syntaxes()[0]; }
const CallSyntax& harmony() { return call_syntaxes()[1]; }

std::span<const ReasoningSyntax> reasoning_tags() {
  static const std::vector<ReasoningSyntax> all{tags("<think>", "</think>"), tags("[THINK]", "[/THINK]")};
  return all;
}

}  // namespace pagoda::reply
