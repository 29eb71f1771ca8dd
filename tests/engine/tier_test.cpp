// Chats that outlive the pool, in the host's memory and on disk.
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "engine/rig.h"
#include "support/errors.h"

namespace pagoda::test {
namespace {

namespace fs = std::filesystem;

constexpr int kHistoryTokens = 20 * kPageTokens;
constexpr int kPoolPages = 60;

Generation chat(unsigned seed = 1, int prompt_tokens = kHistoryTokens + 5) {
  return {.prompt = random_tokens(prompt_tokens, seed), .max_tokens = 8, .sampling = {.top_logprobs = 5}};
}

// Asks again and again, as the disk's thread takes its own time.
template <class Condition>
bool eventually(Condition condition) {
  for (int tries = 0; tries < 3000 && !condition(); ++tries) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  return condition();
}

// The parameter is a model.
class Tiers : public testing::TestWithParam<const char*> {
 protected:
  RigSetup with_disk(uint64_t cap_bytes = 1 << 20) const {
    return {.models = {GetParam()}, .pool_pages = kPoolPages, .tiers = {0, folder_, cap_bytes}};
  }

  // Returns the cached tokens of the chat, whose answer must be as if it had been computed.
  int resume(Rig& rig) const {
    const Answer answer = rig.run(chat())[0];
    EXPECT_EQ(bits_of(answer), bits_of(computed_));
    return answer[0].cached_tokens;
  }

  int resume(const RigSetup& setup) const {
    Rig rig(setup);
    return resume(rig);
  }

  static void evict_everything(Rig& rig) {
    for (unsigned seed = 100; rig.engine().stats().evictions < 2 * kPoolPages; ++seed) rig.run(chat(seed));
  }

  std::vector<fs::path> files() const { return {fs::directory_iterator(folder_), fs::directory_iterator()}; }

  uint64_t folder_bytes() const {
    uint64_t bytes = 0;
    for (const fs::path& file : files()) bytes += fs::file_size(file);
    return bytes;
  }

  // Of the chat, in a folder of its own.
  uint64_t saved_bytes() const {
    resume(with_disk());
    const uint64_t bytes = folder_bytes();
    fs::remove_all(folder_);
    return bytes;
  }

  static void flip_a_byte(const fs::path& file, uint64_t offset) {
    std::fstream stream(file, std::ios::in | std::ios::out | std::ios::binary);
    const int byte = stream.seekg(static_cast<std::streamoff>(offset)).get();
    stream.seekp(static_cast<std::streamoff>(offset)).put(static_cast<char>(byte ^ 1));
  }

  ScratchDir scratch_;
  fs::path folder_ = scratch_.path() / "kv";
  Answer computed_ = Rig(GetParam(), kPoolPages).run(chat())[0];
};

TEST_P(Tiers, AnEvictedChatComesBackFromTheHostsMemory) {
  Rig rig(RigSetup{.models = {GetParam()}, .pool_pages = kPoolPages, .tiers = {.host_bytes = 8 << 20}});
  resume(rig);
  evict_everything(rig);
  EXPECT_GT(rig.engine().stats().host_bytes, 0);
  EXPECT_EQ(resume(rig), kHistoryTokens);
  EXPECT_GT(rig.engine().stats().restored_from_host, 0);
}

TEST_P(Tiers, AnEvictedChatComesBackFromDisk) {
  const uint64_t bytes = saved_bytes();
  Rig rig(with_disk(1 << 30));
  resume(rig);
  ASSERT_TRUE(eventually([&] { return rig.engine().stats().disk_bytes > bytes * 9 / 10; }));
  evict_everything(rig);
  EXPECT_EQ(resume(rig), kHistoryTokens);
  EXPECT_GT(rig.engine().stats().restored_from_disk, 0);
}

TEST_P(Tiers, AChatResumesAfterARestartFromFilesThatArePrivateAndWrittenOnce) {
  EXPECT_EQ(resume(with_disk()), 0);
  const uint64_t bytes = folder_bytes();
  EXPECT_EQ(resume(with_disk()), kHistoryTokens);
  EXPECT_EQ(folder_bytes(), bytes);
  EXPECT_EQ(fs::status(folder_).permissions(), fs::perms::owner_all);
  for (const fs::path& file : files()) {
    EXPECT_EQ(fs::status(file).permissions(), fs::perms::owner_read | fs::perms::owner_write);
  }
}

TEST_P(Tiers, AChatResumesAfterAKill) {
  const uint64_t bytes = saved_bytes();
  const auto serve_and_die = [&] {
    Rig rig(with_disk());
    resume(rig);
    eventually([&] { return rig.engine().stats().disk_bytes >= bytes; });
    std::raise(SIGKILL);
  };
  EXPECT_EXIT(serve_and_die(), testing::KilledBySignal(SIGKILL), "");
  EXPECT_EQ(resume(with_disk()), kHistoryTokens);
}

TEST_P(Tiers, AnotherIdentityOrCacheGroupIsAMiss) {
  resume(with_disk());
  RigSetup other = with_disk();
  other.identity = " with other settings";
  EXPECT_EQ(resume(other), 0);
  Generation stranger = chat();
  stranger.cache_group = CacheGroup{1};
  EXPECT_EQ(Rig(with_disk()).run(stranger)[0][0].cached_tokens, 0);
}

TEST_P(Tiers, ADamagedEntryIsAMissAndIsReplaced) {
  resume(with_disk(1 << 30));
  const uint64_t bytes = fs::file_size(files().at(0));
  for (const uint64_t offset : {0UL, 8UL, 12UL, 16UL, 24UL, 28UL, 40UL, 400UL, bytes - 1, bytes}) {
    fs::remove_all(folder_);
    resume(with_disk(1 << 30));
    for (const fs::path& file : files()) {
      offset < bytes ? flip_a_byte(file, offset) : fs::resize_file(file, bytes / 2);
    }
    EXPECT_LT(resume(with_disk(1 << 30)), kHistoryTokens) << offset;
    EXPECT_EQ(resume(with_disk(1 << 30)), kHistoryTokens) << offset;
  }
}

TEST_P(Tiers, EntriesThatVanishWhileItRunsAreMisses) {
  resume(with_disk());
  Rig rig(with_disk());
  fs::remove_all(folder_);
  EXPECT_EQ(resume(rig), 0);
}

TEST_P(Tiers, TheCapEvictsWhatWasUsedLongestAgoAndLeavesOtherFilesAlone) {
  const uint64_t cap = saved_bytes() * 7 / 2;
  const fs::path notes = scratch_.write("kv/notes.kv", "");
  scratch_.write("kv/00000000000000ff.kv-part", std::string(1000, 'x'));
  fs::last_write_time(notes, fs::file_time_type::clock::now() - std::chrono::hours(1));
  for (const unsigned seed : {1, 2, 3, 1, 4, 1, 5}) {
    Rig(with_disk(cap)).run(chat(seed));
    EXPECT_LE(folder_bytes(), cap);
  }
  EXPECT_TRUE(fs::exists(notes));
  EXPECT_FALSE(fs::exists(folder_ / "00000000000000ff.kv-part"));
  EXPECT_EQ(resume(with_disk(cap)), kHistoryTokens);
  EXPECT_EQ(Rig(with_disk(cap)).run(chat(2))[0][0].cached_tokens, 0);
  EXPECT_EQ(resume(with_disk(1)), 0);
  EXPECT_EQ(folder_bytes(), 0);
}

TEST_P(Tiers, TwoDaemonsShareAFolderAndItsCap) {
  const uint64_t bytes = saved_bytes();
  const uint64_t cap = 4 * bytes;
  {
    Rig first(with_disk(cap));
    Rig second(with_disk(cap));
    resume(first);
    ASSERT_TRUE(eventually([&] { return second.engine().stats().disk_bytes >= bytes; }));
    EXPECT_EQ(resume(second), kHistoryTokens);
    const auto flood = [](Rig& rig, unsigned first_seed) {
      for (unsigned seed = 0; seed < 6; ++seed) rig.run(chat(first_seed + seed));
    };
    const std::jthread other(flood, std::ref(second), 200);
    flood(first, 100);
  }
  EXPECT_LE(folder_bytes(), cap + cap / 8);  // each may not have seen the other's last entry
}

TEST_P(Tiers, AFullDiskCostsOnlyHits) {
  const auto serve_without_room = [&] {
    const rlimit limit{2000, 2000};
    setrlimit(RLIMIT_FSIZE, &limit);
    std::signal(SIGXFSZ, SIG_IGN);
    {
      Rig rig(with_disk());
      resume(rig);
      evict_everything(rig);
      resume(rig);
    }
    std::_Exit(HasFailure() ? 1 : 0);
  };
  EXPECT_EXIT(serve_without_room(), testing::ExitedWithCode(0), "");
  EXPECT_THAT(files(), testing::IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Models, Tiers, testing::Values("models/qwen3", "models/gemma3"),
                         [](const auto& test) { return fs::path(test.param).stem().string(); });

TEST(Disk, AnAdapterIsKnownByItsContentAndNotByItsPlace) {
  const ScratchDir scratch;
  const auto cached_tokens = [&](std::vector<std::string_view> adapters, int adapter) {
    Generation generation = chat();
    generation.adapter = adapter;
    Rig rig(RigSetup{{"models/llama"}, kPoolPages, std::move(adapters), {0, scratch.path(), 1 << 30}});
    return rig.run(generation)[0][0].cached_tokens;
  };
  cached_tokens({"adapters/default"}, 0);
  EXPECT_EQ(cached_tokens({"adapters/default"}, kNoAdapter), 0);
  EXPECT_EQ(cached_tokens({"adapters/patterns"}, 0), 0);
  EXPECT_EQ(cached_tokens({"adapters/patterns", "adapters/default"}, 1), kHistoryTokens);
}

TEST(Disk, AFolderThatCannotBeMadeIsAnErrorAtTheStart) {
  const ScratchDir scratch;
  const fs::path folder = scratch.write("file", "") / "kv";
  EXPECT_THAT([&] { Rig(RigSetup{{"models/qwen3"}, 4, {}, {0, folder, 1000}}); }, fails_with("--kv-disk", "file/kv"));
}

}  // namespace
}  // namespace pagoda::test
