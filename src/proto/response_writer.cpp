#include "proto/response_writer.h"

#include <fmt/format.h>

#include <ctime>

#include "proto/block_writer.h"
#include "proto/json_text.h"

namespace pagoda {
namespace {

using Kind = Piece::Kind;

std::string usage_json(const Usage& usage) {
  return fmt::format(R"({{"input_tokens":{},"input_tokens_details":{{"cached_tokens":{},"cache_write_tokens":0}},)"
                     R"("output_tokens":{},"output_tokens_details":{{"reasoning_tokens":{}}},"total_tokens":{}}})",
                     usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens, usage.reasoning_tokens,
                     usage.prompt_tokens + usage.completion_tokens);
}

// Each block is an item of the output. Content and reasoning have their text in one part.
class ResponseWriter final : public BlockWriter {
 public:
  ResponseWriter(const Request& request, std::string_view settings, NamespacedFunctions functions)
      : opening_(fmt::format(R"({},"id":"resp_{}","object":"response","created_at":{},"model":{})",
                             settings.substr(0, settings.size() - 1), id_, std::time(nullptr),
                             json_string(request.model))),
        functions_(std::move(functions)) {}

  void append_error(std::string& out, const ApiError& error) override {
    start_once(out, {});
    const std::string message = json_string(error.what());
    emit(out, "error",
         fmt::format(R"(,"code":{},"message":{},"param":null)", string_or_null(error.fault().code), message));
    const std::string failure = fmt::format(R"({{"code":"server_error","message":{}}})", message);
    emit(out, "response.failed", R"(,"response":)" + open_response("failed", failure) + '}');
  }

 private:
  bool is_cut() const { return answer().finish == FinishReason::kLength; }
  std::string_view final_status() const { return is_cut() ? "incomplete" : "completed"; }

  std::string document(const Usage& usage) const override {
    return fmt::format(R"({},"usage":{}}})", open_response(final_status(), "null"), usage_json(usage));
  }

  void append_start(std::string& out, const Usage& /*usage*/) override {
    const std::string members = R"(,"response":)" + open_response("in_progress", "null") + '}';
    emit(out, "response.created", members);
    emit(out, "response.in_progress", members);
  }

  void append_open(std::string& out, const Block& block) override {
    emit_item(out, "added", "in_progress");
    if (block.kind != Kind::kCall) emit_inside(out, "content_part.added", R"(,"part":)" + part_json(block));
  }

  void append_text(std::string& out, const Block& block, std::string_view text) override {
    emit_inside(out, text_type(block) + ".delta", R"(,"delta":)" + json_string(text) + no_logprobs(block));
  }

  void append_close(std::string& out, const Block& block) override {
    if (block.kind == Kind::kCall) {
      emit_inside(out, text_type(block) + ".done", call_members(block));
    } else {
      emit_inside(out, text_type(block) + ".done", R"(,"text":)" + json_string(block.text) + no_logprobs(block));
      emit_inside(out, "content_part.done", R"(,"part":)" + part_json(block));
    }
    emit_item(out, "done", final_status());
  }

  void append_stop(std::string& out, const Usage& usage) override {
    emit(out, fmt::format("response.{}", final_status()), R"(,"response":)" + document(usage));
  }

  void emit(std::string& out, std::string_view type, std::string_view members) {
    append_named_event(out, type, fmt::format(R"(,"sequence_number":{}{})", events_++, members));
  }

  void emit_item(std::string& out, std::string_view change, std::string_view status) {
    emit(out, fmt::format("response.output_item.{}", change),
         fmt::format(R"(,"output_index":{},"item":{})", last_index(), item_json(last_index(), status)));
  }

  void emit_inside(std::string& out, std::string_view type, std::string_view members) {
    const bool has_parts = answer().blocks.back().kind != Kind::kCall;
    emit(out, fmt::format("response.{}", type),
         fmt::format(R"(,"item_id":"{}","output_index":{}{}{})", item_id(last_index()), last_index(),
                     has_parts ? R"(,"content_index":0)" : "", members));
  }

  // All but the usage and the closing brace.
  std::string open_response(std::string_view status, std::string_view error) const {
    std::string out = opening_;
    append(out, R"(,"status":"{}","error":{},"incomplete_details":{},"output":[)", status, error,
           is_cut() ? R"({"reason":"max_output_tokens"})" : "null");
    for (size_t i = 0; i < answer().blocks.size(); ++i) {
      if (i > 0) out += ',';
      out += item_json(i, i < last_index() || status == "completed" ? "completed" : "incomplete");
    }
    return out + ']';
  }

  std::string item_id(size_t index) const {
    const Kind kind = answer().blocks[index].kind;
    return fmt::format("{}_{}{}", kind == Kind::kCall ? "fc" : kind == Kind::kReasoning ? "rs" : "msg", id_, index);
  }

  std::string item_json(size_t index, std::string_view status) const {
    const Block& block = answer().blocks[index];
    const std::string opening = fmt::format(R"({{"id":"{}","status":"{}","type":)", item_id(index), status);
    if (block.kind == Kind::kCall) {
      return fmt::format(R"({}"function_call","call_id":"{}"{}}})", opening, block.call_id, call_members(block));
    }
    return fmt::format(
        R"({}{},"content":[{}]}})", opening,
        block.kind == Kind::kReasoning ? R"("reasoning","summary":[])" : R"("message","role":"assistant")",
        block.text.empty() ? "" : part_json(block));
  }

  std::string call_members(const Block& block) const {
    const auto found = functions_.find(block.name);
    const bool is_inside = found != functions_.end();
    return fmt::format(R"({},"name":{},"arguments":{})",
                       is_inside ? R"(,"namespace":)" + json_string(found->second.space) : "",
                       json_string(is_inside ? found->second.name : block.name), json_string(block.text));
  }

  static std::string part_json(const Block& block) {
    return fmt::format(R"({{"type":"{}","text":{}{}{}}})", text_type(block), json_string(block.text),
                       block.kind == Kind::kContent ? R"(,"annotations":[])" : "", no_logprobs(block));
  }

  static std::string text_type(const Block& block) {
    if (block.kind == Kind::kCall) return "function_call_arguments";
    return block.kind == Kind::kReasoning ? "reasoning_text" : "output_text";
  }

  static const char* no_logprobs(const Block& block) { return block.kind == Kind::kContent ? R"(,"logprobs":[])" : ""; }

  std::string id_ = random_id(24);
  std::string opening_;  // the members that never change
  NamespacedFunctions functions_;
  int64_t events_ = 0;
};

}  // namespace

std::unique_ptr<ReplyWriter> make_response_writer(const Request& request, std::string_view settings,
                                                  NamespacedFunctions functions) {
  return std::make_unique<ResponseWriter>(request, settings, std::move(functions));
}

}  // namespace pagoda
