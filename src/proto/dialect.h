// A dialect is one API's way to spell a request and its reply.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "proto/field.h"
#include "proto/reply.h"
#include "proto/request.h"

namespace pagoda {

// Writes the reply to one request: whole, or as server-sent events.
class ReplyWriter {
 public:
  virtual ~ReplyWriter() = default;

  virtual std::string whole(std::span<const Delta> choices, const Usage& usage) = 0;

  virtual void append_event(std::string& out, const Delta& delta, const Usage& usage) = 0;
  virtual void append_end(std::string& out, const Usage& usage) = 0;
};

struct Dialect {
  Request (*read_fields)(const Field& body);
  std::unique_ptr<ReplyWriter> (*make_writer)(const Request& request);

  // Throws an ApiError that names the field at fault.
  Request read(std::string_view body) const;
};

extern const Dialect kOpenAiChat;
extern const Dialect kOpenAiCompletions;

}  // namespace pagoda
