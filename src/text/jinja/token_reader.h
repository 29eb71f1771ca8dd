// The parser's place among the tokens.
#pragma once

#include <algorithm>
#include <span>
#include <string>
#include <string_view>

#include "base/error.h"
#include "text/jinja/lexer.h"
#include "text/jinja/limits.h"

namespace pagoda::jinja {

class TokenReader {
 public:
  // `line` follows the progress, so that it locates an Error.
  TokenReader(std::span<const Token> tokens, int& line) : tokens_(tokens), line_(line) {}

  int line() const { return line_; }
  const Token* position() const { return &peek(); }
  const Token& peek(size_t ahead = 0) const { return tokens_[std::min(next_ + ahead, tokens_.size() - 1)]; }

  const Token& take() {
    const Token& token = peek();
    ++next_;
    line_ = token.line;
    return token;
  }

  // A word is a name or a symbol.
  bool at(Token::Kind kind) const { return peek().kind == kind; }
  bool at(std::string_view word, size_t ahead = 0) const {
    const Token& token = peek(ahead);
    return (token.kind == Token::Kind::kName || token.kind == Token::Kind::kSymbol) && token.text == word;
  }

  template <class Wanted>
  bool accept(const Wanted& wanted) {
    const bool found = at(wanted);
    if (found) take();
    return found;
  }

  void expect(std::string_view word) {
    if (!accept(word)) fail(fmt::format("'{}'", word));
  }
  void expect_tag_end() {
    if (!accept(Token::Kind::kTagEnd)) fail("the end of the tag");
  }
  const std::string& expect_name() {
    if (!at(Token::Kind::kName)) fail("a name");
    return take().text;
  }

  [[noreturn]] void fail(std::string_view expected) {
    const Token& token = take();
    if (token.kind == Token::Kind::kEnd) throw Error("expected {}, found the end of the template", expected);
    throw Error("expected {}, found '{}'", expected, token.text);
  }

  static void check_depth(int depth) {
    if (depth > kMaxSyntaxDepth) throw Error("the template is nested more than {} deep", kMaxSyntaxDepth);
  }

  // Runs a rule that may lead back to itself.
  template <class Rule>
  auto nested(Rule rule) {
    check_depth(++depth_);
    auto result = rule();
    --depth_;
    return result;
  }

 private:
  std::span<const Token> tokens_;
  int& line_;
  size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace pagoda::jinja
