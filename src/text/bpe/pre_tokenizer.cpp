#include "text/bpe/pre_tokenizer.h"

#include <span>

#include "text/bpe/normalizer.h"
#include "text/bpe/spelling.h"

namespace pagoda::bpe {
namespace {

using Keep = PreTokenizer::Keep;

// Whether a stretch of text, which is a match or what lies between two, continues the word of the one before it.
bool joins(Keep keep, bool previous_matched, bool matched) {
  if (keep == Keep::kWithPrevious) return matched && !previous_matched;
  if (keep == Keep::kWithNext) return previous_matched && !matched;
  return keep == Keep::kContiguous && previous_matched == matched;
}

// The steps from one of them on.
struct Chain {
  std::span<const decltype(PreTokenizer::steps)::value_type> steps;
  const std::function<void(std::string_view)>& on_word;

  void run(std::string_view text, bool at_start) const {
    if (text.empty()) return;
    if (steps.empty()) return on_word(text);
    const Chain rest{steps.subspan(1), on_word};
    std::visit([&](const auto& step) { rest.run_after(step, text, at_start); }, steps.front());
  }

  void run_after(const PreTokenizer::Split& step, std::string_view text, bool at_start) const {
    size_t word_start = 0;
    size_t word_end = 0;
    bool previous_matched = false;
    const auto end_word = [&] {
      if (step.keep != Keep::kRemoved || !previous_matched) {
        run(text.substr(word_start, word_end - word_start), at_start && word_start == 0);
      }
      word_start = word_end;
    };
    const auto add_stretch = [&](size_t end, bool matched) {
      if (!joins(step.keep, previous_matched, matched)) end_word();
      word_end = end;
      previous_matched = matched;
    };
    step.pattern.find_all(text, [&](size_t start, size_t end) {
      if (start > word_end) add_stretch(start, step.invert);
      add_stretch(end, !step.invert);
    });
    if (text.size() > word_end) add_stretch(text.size(), step.invert);
    end_word();
  }

  void run_after(const PreTokenizer::Pad& step, std::string_view text, bool at_start) const {
    if (text.starts_with(step.text) || (step.only_at_start && !at_start)) return run(text, at_start);
    run(std::string(step.text).append(text), at_start);
  }

  void run_after(PreTokenizer::MarkSpaces /*step*/, std::string_view text, bool at_start) const {
    run(replace_all(text, " ", kSpaceMark), at_start);
  }
};

}  // namespace

PreTokenizer::Split PreTokenizer::gpt2_words() {
  return {Regex(R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)")};
}

// For this step alone `tokenizers` knows the numbers of Unicode 17.
PreTokenizer::Split PreTokenizer::digits(Keep keep) {
  return {Regex(R"([\p{N}\x{11DE0}-\x{11DE9}\x{16FF4}-\x{16FF6}])"), keep};
}

void PreTokenizer::split(std::string_view text, bool at_start,
                         const std::function<void(std::string_view)>& on_word) const {
  Chain{steps, on_word}.run(text, at_start);
}

}  // namespace pagoda::bpe
