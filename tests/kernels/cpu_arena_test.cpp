#include "kernels/cpu/cpu_arena.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <vector>

namespace pagoda::cpu {
namespace {

TEST(CpuArena, PagesFarPastTheLastOneWrittenCostNoMemory) {
  constexpr size_t kPageBytes = 1 << 20, kSystemPageBytes = 4096;
  constexpr int kPages = 1024, kUsedPages = 96;
  ThreadPool pool(1);
  CpuArena arena({kPages, kPageBytes, 8192}, pool);
  arena.write(PageId{kUsedPages - 1}, std::vector<std::byte>(kPageBytes));

  std::vector<unsigned char> resident(kPages * kPageBytes / kSystemPageBytes);
  ASSERT_EQ(mincore(arena.column(0).first, kPages * kPageBytes, resident.data()), 0);
  const size_t resident_pages = std::ranges::count(resident, 1) * kSystemPageBytes / kPageBytes;
  EXPECT_GE(resident_pages, kUsedPages);
  EXPECT_LE(resident_pages, kUsedPages + 2 * kExtentPages);
}

}  // namespace
}  // namespace pagoda::cpu
