#include "kvpool/pool.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <random>

#include "support/tokens.h"

namespace pagoda {
namespace {

using test::joined;
using test::run_of;
using test::Tokens;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;

constexpr LayerGroup kOneGroup{};

BlockTable empty_table(CacheGroup group) { return {Footprint({&kOneGroup, 1}), {.group = group}, Share{}, 0}; }

// Reserves and publishes the rest of `tokens`. Returns the copies that this took.
std::vector<PageCopy> compute(Pool& pool, BlockTable& table, const Tokens& tokens) {
  std::vector<PageCopy> copies;
  EXPECT_TRUE(pool.reserve(table, static_cast<int>(tokens.size()), copies));
  pool.publish(table, tokens);
  return copies;
}

BlockTable computed(Pool& pool, const Tokens& tokens, CacheGroup group = {}) {
  BlockTable table = empty_table(group);
  compute(pool, table, tokens);
  return table;
}

BlockTable reused(Pool& pool, const Tokens& tokens, CacheGroup group = {}) {
  BlockTable table = empty_table(group);
  pool.reuse(table, tokens);
  return table;
}

void cache(Pool& pool, const Tokens& tokens, CacheGroup group = {}) {
  BlockTable table = computed(pool, tokens, group);
  pool.release(table);
}

int cached_length(Pool& pool, const Tokens& tokens, CacheGroup group = {}) {
  BlockTable table = reused(pool, tokens, group);
  const int length = table.computed();
  pool.release(table);
  return length;
}

// Free, in use, cached.
std::array<int, 3> counts(const Pool& pool) {
  return {pool.stock().free_pages(), pool.stock().pages_in_use(), pool.stock().cached_pages()};
}

TEST(Pool, ATableTakesAPageOnlyWhenItHasFilledTheLast) {
  Pool pool({4});
  BlockTable table = computed(pool, run_of(15));
  EXPECT_THAT(compute(pool, table, run_of(16)), IsEmpty());
  EXPECT_THAT(counts(pool), ElementsAre(3, 1, 0));
  compute(pool, table, run_of(17));
  EXPECT_THAT(counts(pool), ElementsAre(2, 2, 0));
  pool.release(table);
  EXPECT_THAT(counts(pool), ElementsAre(2, 0, 2));
}

TEST(Pool, ReuseIsExactToTheToken) {
  Pool pool({4});
  cache(pool, run_of(40));
  for (int common = 0; common <= 40; ++common) {
    EXPECT_EQ(cached_length(pool, run_of(common)), common);
    EXPECT_EQ(cached_length(pool, joined(run_of(common), run_of(20, 100))), common);
  }
}

TEST(Pool, EqualTokensAfterAnotherPrefixDoNotHit) {
  Pool pool({4});
  cache(pool, run_of(32));
  cache(pool, run_of(16, 100));
  EXPECT_EQ(cached_length(pool, joined(run_of(16, 100), run_of(16, 16))), 16);
  EXPECT_EQ(cached_length(pool, run_of(16, 16)), 0);
}

TEST(Pool, AnotherCacheGroupNeverHits) {
  Pool pool({4});
  cache(pool, run_of(20), CacheGroup{1});
  cache(pool, run_of(10), CacheGroup{3});
  EXPECT_EQ(cached_length(pool, run_of(20), CacheGroup{1}), 20);
  EXPECT_EQ(cached_length(pool, run_of(20), CacheGroup{2}), 0);
  EXPECT_EQ(cached_length(pool, run_of(20), CacheGroup{3}), 10);
}

TEST(Pool, AForkSharesARunningTablesPagesAndCopiesOnWrite) {
  Pool pool({4});
  BlockTable parent = computed(pool, run_of(20));
  BlockTable fork = reused(pool, run_of(20));
  EXPECT_EQ(pool.stock().pages_in_use(), 2);

  EXPECT_THAT(compute(pool, fork, joined(run_of(20), {100})), ElementsAre(FieldsAre(PageId{1}, PageId{2}, 4)));
  EXPECT_THAT(compute(pool, parent, run_of(21)), IsEmpty());
  EXPECT_THAT(parent.pages(), ElementsAre(PageId{0}, PageId{1}));
  EXPECT_THAT(fork.pages(), ElementsAre(PageId{0}, PageId{2}));
  pool.audit(std::array<const BlockTable*, 2>{&parent, &fork});
}

TEST(Pool, APartlyMatchingPageIsCopiedAndStaysCached) {
  Pool pool({4});
  cache(pool, run_of(32));
  const Tokens tokens = joined(run_of(5), run_of(3, 100));
  BlockTable table = reused(pool, tokens);
  EXPECT_THAT(compute(pool, table, tokens), ElementsAre(FieldsAre(PageId{0}, PageId{2}, 5)));
  EXPECT_EQ(cached_length(pool, run_of(32)), 32);
}

TEST(Pool, TheNextTurnOfAChatGoesOnInThePartlyFilledPage) {
  Pool pool({4});
  cache(pool, run_of(20));
  BlockTable table = reused(pool, run_of(30));
  EXPECT_THAT(compute(pool, table, run_of(30)), IsEmpty());
  EXPECT_THAT(counts(pool), ElementsAre(2, 2, 0));
}

TEST(Pool, APartlyMatchingPageIsOverwrittenWhenThereIsNoOtherRoom) {
  Pool pool({2});
  cache(pool, run_of(32));
  const Tokens tokens = joined(run_of(20), run_of(12, 100));
  BlockTable table = reused(pool, tokens);
  EXPECT_THAT(compute(pool, table, tokens), IsEmpty());
  EXPECT_EQ(cached_length(pool, run_of(32)), 20);
}

TEST(Pool, DuplicatesComputedSideBySideAreKeptOnce) {
  Pool pool({16});
  BlockTable first = computed(pool, run_of(36));
  BlockTable second = computed(pool, run_of(40));
  BlockTable third = computed(pool, run_of(40));
  EXPECT_EQ(pool.stock().pages_in_use(), 2 + 3);
  for (BlockTable* table : {&second, &first, &third}) pool.release(*table);
  EXPECT_THAT(counts(pool), ElementsAre(13, 0, 3));
  cache(pool, run_of(44));
  EXPECT_THAT(counts(pool), ElementsAre(13, 0, 3));
  EXPECT_EQ(cached_length(pool, run_of(50)), 44);
}

TEST(Pool, ReservedSlotsAreNotPublished) {
  Pool pool({4});
  BlockTable table = computed(pool, run_of(10));
  std::vector<PageCopy> copies;
  ASSERT_TRUE(pool.reserve(table, 40, copies));
  pool.release(table);
  EXPECT_THAT(counts(pool), ElementsAre(3, 0, 1));
  EXPECT_EQ(cached_length(pool, run_of(40)), 10);
}

TEST(Pool, EvictionTakesTheLeastRecentlyUsedLeaf) {
  Pool pool({6});
  cache(pool, run_of(48));
  cache(pool, run_of(48, 100));
  cached_length(pool, run_of(48));
  cache(pool, run_of(32, 200));
  EXPECT_EQ(cached_length(pool, run_of(48, 100)), 16);
  EXPECT_EQ(cached_length(pool, run_of(48)), 48);
}

TEST(Pool, AReservationThatDoesNotFitChangesNothing) {
  Pool pool({4});
  cache(pool, run_of(32, 100));
  const BlockTable holder = computed(pool, run_of(20));
  BlockTable table = reused(pool, run_of(18));
  std::vector<PageCopy> copies;
  EXPECT_FALSE(pool.reserve(table, 49, copies));
  EXPECT_THAT(copies, IsEmpty());
  EXPECT_THAT(counts(pool), ElementsAre(0, 2, 2));
  pool.audit(std::array<const BlockTable*, 2>{&holder, &table});
  EXPECT_TRUE(pool.reserve(table, 48, copies));
}

TEST(Pool, FreedPagesAreUsedBeforeFreshOnes) {
  Pool pool({1'000'000'000});
  for (int i = 0; i < 100; ++i) cache(pool, run_of(32));
  EXPECT_EQ(pool.stock().touched_pages(), 4);
  EXPECT_EQ(pool.stock().available_pages(), pool.stock().total_pages());
}

TEST(Pool, FindsAPageAmongTensOfThousandsOfSiblings) {
  constexpr int kSiblings = 40'000;
  const auto tokens = [](int i) { return joined(run_of(20), {i * 7919 % kSiblings, i}); };
  Pool pool({kSiblings + 2});
  for (int i = 0; i < kSiblings; ++i) cache(pool, tokens(i));
  for (int i = 0; i < kSiblings; ++i) ASSERT_EQ(cached_length(pool, tokens(i)), 22);
}

TEST(Pool, ReusesTheLongestPrefixOfAnythingComputed) {
  std::mt19937 random(1);
  Pool pool({10'000});
  std::vector<Tokens> seen{{}};
  for (int i = 0; i < 500; ++i) {
    Tokens tokens = seen[random() % seen.size()];
    tokens.resize(random() % (tokens.size() + 1));
    for (size_t more = 1 + random() % 40; more > 0; --more) tokens.push_back(static_cast<TokenId>(random() % 2));
    ptrdiff_t longest = 0;
    for (const Tokens& other : seen)
      longest = std::max(longest, std::ranges::mismatch(tokens, other).in1 - tokens.begin());

    BlockTable table = reused(pool, tokens);
    ASSERT_EQ(table.computed(), longest);
    if (longest < std::ssize(tokens)) compute(pool, table, tokens);
    pool.release(table);
    pool.audit({});
    seen.push_back(tokens);
  }
}

TEST(PoolDeathTest, TheAuditNoticesALeakedPage) {
  Pool pool({4});
  computed(pool, run_of(10));
  EXPECT_DEATH(pool.audit({}), "holders");
}

}  // namespace
}  // namespace pagoda
