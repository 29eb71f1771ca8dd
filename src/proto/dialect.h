// A dialect is one API's way to spell a request and its reply.
#pragma once

#include <memory>
#include <span>
#include <string>

#include "proto/api_error.h"
#include "proto/field.h"
#include "proto/reply.h"
#include "proto/request.h"

namespace pagoda {

// Writes the reply to one request: whole, or as server-sent events, of which the last is the end or an error.
class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  virtual std::string whole(std::span<const Delta> choices, const Usage& usage) = 0;

  // A dialect that has no streams needs none of these.
  virtual void append_event(std::string& /*out*/, const Delta& /*delta*/, const Usage& /*usage*/) {}
  virtual void append_end(std::string& /*out*/, const Usage& /*usage*/) {}
  virtual void append_error(std::string& /*out*/, const ApiError& /*error*/) {}
};

// Both throw an ApiError that names the field at fault. Neither's result refers to the body.
struct Dialect {
  Request (*read)(const Field& body);
  std::unique_ptr<ReplyWriter> (*make_writer)(const Request& request, const Field& body);
};

extern const Dialect kOpenAiChat;
extern const Dialect kOpenAiCompletions;
extern const Dialect kOpenAiResponses;
extern const Dialect kOpenAiEmbeddings;
extern const Dialect kAnthropicMessages;

// Letters and digits.
std::string random_id(size_t length);

// In the one form that every chat template takes back: Mistral's insist on nine letters and digits.
inline std::string random_call_id() { return random_id(9); }

}  // namespace pagoda
