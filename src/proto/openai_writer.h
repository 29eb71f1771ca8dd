// The envelope that OpenAI's chat and completions put round their choices.
#pragma once

#include <string>
#include <string_view>

#include "proto/dialect.h"

namespace pagoda {

class OpenAiWriter : public ReplyWriter {
 public:
  std::string whole(std::span<const Delta> choices, const Usage& usage) final;
  void append_event(std::string& out, const Delta& delta, const Usage& usage) override;
  void append_end(std::string& out, const Usage& usage) final;
  void append_error(std::string& out, const ApiError& error) final { out += error.event(); }

 protected:
  OpenAiWriter(const Request& request, std::string_view id_prefix, std::string_view object);

  // The member that holds a choice's text, and the value of its `logprobs`.
  virtual void append_text(std::string& out, const Delta& delta) = 0;
  virtual void append_logprobs(std::string& out, const Delta& delta) = 0;
  virtual std::string_view finish_reason(const Delta& delta) const { return name_of(*delta.finish); }

  // A token as a JSON string. One that is not whole characters is spelled like "bytes:\xe2\x80".
  static std::string token_json(std::string_view bytes);

  // JSON has no infinity; OpenAI writes -9999 for an impossible token.
  static float finite(float logprob) { return logprob > -9999 ? logprob : -9999; }

 private:
  void append_choice(std::string& out, const Delta& delta);

  std::string opening_;  // the same in every event: up to `"choices":`
  bool usage_at_end_;
  bool usage_in_every_event_;
};

}  // namespace pagoda
