#include "text/grammar/pattern.h"

#include <algorithm>
#include <map>
#include <set>

#include "text/grammar/pattern_syntax.h"

namespace pagoda::grammar {
namespace {

using Key = Behaviour::Key;
using Kind = PatternNode::Kind;

constexpr size_t kStepsPerThread = 8;

// The subset construction. A lookahead is a condition on all the rest of the string, so it is compiled to an
// automaton of its own, which a thread that passes it carries along until the outcome is known.
class Determiniser {
 public:
  // `at_start` says whether the text to be read begins the string.
  static Automaton build(const PatternNode& root, bool at_start, Budget& budget) {
    Determiniser self(budget);
    const int entry = self.compile(root, kMatched);
    return explore({.start = self.close({{entry}}, at_start),
                    .cuts = [&](const Key& key, std::vector<char32_t>& cuts) { self.add_cuts(key, cuts); },
                    .step = [&](const Key& key, char32_t character) { return self.step(key, character); },
                    .accepts = [&](const Key& key) { return self.accepts(key); }},
                   budget);
  }

 private:
  // An instruction, then a lookahead and its state for each that is pending, in order. A key is threads, each after its
  // size.
  using Thread = std::vector<int>;

  struct Instruction {
    const PatternNode* test = nullptr;  // a set or an assertion; without one, all of `next` are followed
    std::vector<int> next;
  };

  struct Lookahead {
    Automaton automaton;
    bool must_match;
  };

  static constexpr int kMatched = 0;  // reads whatever follows

  explicit Determiniser(Budget& budget) : budget_(budget), program_{{&anything_, {kMatched}}} {}

  int add(Instruction instruction) {
    if (program_.size() > kMaxStates) throw Error("it repeats too much; lower its counts");
    program_.push_back(std::move(instruction));
    return static_cast<int>(program_.size()) - 1;
  }

  // The instruction that starts `node`, after which comes `next`.
  int compile(const PatternNode& node, int next) {
    budget_.spend(1);
    if (node.kind == Kind::kRepeat) return compile_repeat(node, next);
    if (node.kind == Kind::kSequence) {
      for (size_t i = node.children.size(); i > 0; --i) next = compile(node.children[i - 1], next);
      return next;
    }
    if (node.kind != Kind::kChoice) return add({&node, {next}});
    Instruction fork;
    for (const PatternNode& child : node.children) fork.next.push_back(compile(child, next));
    return add(std::move(fork));
  }

  int compile_repeat(const PatternNode& node, int next) {
    int entry = next;
    if (node.max == PatternNode::kForever) {
      entry = add({});
      const int body = compile(node.children[0], entry);
      program_[entry].next = {body, next};
    } else {
      for (int i = node.min; i < node.max; ++i) entry = add({nullptr, {compile(node.children[0], entry), next}});
    }
    for (int i = 0; i < node.min; ++i) entry = compile(node.children[0], entry);
    return entry;
  }

  int lookahead_of(const PatternNode& node, bool at_start) {
    const auto [entry, is_new] = lookahead_ids_.try_emplace({&node, at_start}, static_cast<int>(lookaheads_.size()));
    if (is_new) lookaheads_.push_back({build(node.children[0], at_start, budget_), node.kind == Kind::kAhead});
    return entry->second;
  }

  // Gives the thread this lookahead, unless its outcome is known. False if it has failed.
  bool carry(Thread& thread, int id, int state) const {
    const auto& [automaton, must_match] = lookaheads_[id];
    if (state == Automaton::kDead) return !must_match;
    if (automaton.loops_on_everything(state)) return must_match;
    auto place = thread.begin() + 1;
    while (place != thread.end() && std::pair(place[0], place[1]) < std::pair(id, state)) place += 2;
    if (place == thread.end() || place[0] != id || place[1] != state) thread.insert(place, {id, state});
    return true;
  }

  // Follows all that reads no character.
  Key close(std::vector<Thread> pending, bool at_start) {
    std::set<Thread> seen;
    while (!pending.empty()) {
      Thread thread = std::move(pending.back());
      pending.pop_back();
      budget_.spend(kStepsPerThread + thread.size());
      if (thread == Thread{kMatched}) return {1, kMatched};
      if (!seen.insert(thread).second || reads(thread)) continue;
      const auto& [test, next] = program_[thread[0]];
      if (test && test->kind == Kind::kStart && !at_start) continue;
      if (test && test->kind != Kind::kStart) {
        const int id = lookahead_of(*test, at_start);
        if (!carry(thread, id, lookaheads_[id].automaton.start())) continue;
      }
      for (const int instruction : next) pending.emplace_back(thread)[0] = instruction;
    }
    Key key;
    for (const Thread& thread : seen) {
      if (!reads(thread)) continue;
      key.push_back(static_cast<int>(thread.size()));
      key.insert(key.end(), thread.begin(), thread.end());
    }
    return key;
  }

  bool reads(const Thread& thread) const {
    const PatternNode* test = program_[thread[0]].test;
    return test && test->kind == Kind::kSet;
  }

  static std::vector<std::span<const int>> threads_of(const Key& key) {
    std::vector<std::span<const int>> threads;
    for (size_t i = 0; i < key.size(); i += 1 + key[i]) threads.emplace_back(&key[i + 1], key[i]);
    return threads;
  }

  void add_cuts(const Key& key, std::vector<char32_t>& cuts) const {
    for (const std::span<const int> thread : threads_of(key)) {
      const size_t before = cuts.size();
      for (const Range& range : program_[thread[0]].test->set) cuts.insert(cuts.end(), {range.first, range.last + 1});
      for (size_t i = 1; i < thread.size(); i += 2) lookaheads_[thread[i]].automaton.add_cuts(thread[i + 1], cuts);
      budget_.spend(cuts.size() - before);
    }
  }

  std::optional<Key> step(const Key& key, char32_t character) {
    std::vector<Thread> moved;
    for (const std::span<const int> thread : threads_of(key)) {
      const auto& [test, next] = program_[thread[0]];
      const auto range = std::ranges::lower_bound(test->set, character, {}, &Range::last);
      if (range == test->set.end() || range->first > character) continue;
      Thread after{next[0]};
      bool lives = true;
      for (size_t i = 1; lives && i < thread.size(); i += 2) {
        lives = carry(after, thread[i], lookaheads_[thread[i]].automaton.next(thread[i + 1], character));
      }
      if (lives) moved.push_back(std::move(after));
    }
    if (moved.empty()) return std::nullopt;
    return close(std::move(moved), false);
  }

  bool accepts(const Key& key) const {
    return std::ranges::any_of(threads_of(key), [&](std::span<const int> thread) {
      for (size_t i = 1; i < thread.size(); i += 2) {
        const auto& [automaton, must_match] = lookaheads_[thread[i]];
        if (automaton.accepts(thread[i + 1]) != must_match) return false;
      }
      return thread[0] == kMatched;
    });
  }

  Budget& budget_;
  PatternNode anything_{.kind = Kind::kSet, .set = {{0, kLastCharacter}}};
  std::vector<Instruction> program_;
  std::vector<Lookahead> lookaheads_;
  std::map<std::pair<const PatternNode*, bool>, int> lookahead_ids_;
};

Automaton between(std::string_view before, std::string_view pattern, std::string_view after, Budget& budget) {
  PatternNode whole;
  for (const std::string_view part : {before, pattern, after}) whole.children.push_back(parse_pattern(part, budget));
  return Determiniser::build(whole, true, budget);
}

}  // namespace

Automaton search_pattern(std::string_view pattern, Budget& budget) { return between("[^]*", pattern, "", budget); }
Automaton match_pattern(std::string_view pattern, Budget& budget) { return between("", pattern, "$", budget); }

}  // namespace pagoda::grammar
