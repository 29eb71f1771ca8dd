// The emulation itself: its layouts against a second source, and the mistakes that it must not let pass.
#include <gtest/gtest.h>

#include <numeric>

#include "cuda/survey.h"
#include "kernels/cuda/device/collectives.cuh"

namespace pagoda::cuda {
namespace {

struct Lambda {
  using Arguments = const std::function<void()>*;
  static constexpr int kThreads = 64, kSharedBytes = 1024;
  static void run(const Arguments& body) { (*body)(); }
};

void run(int threads, const std::function<void()>& body, int shared_bytes = Lambda::kSharedBytes, bool allow = false) {
  const auto device = open_device();
  Kernel kernel = kernel_of<Lambda>();
  kernel.shared_bytes = shared_bytes;
  if (allow) device->allow_shared_memory(kernel);
  const Lambda::Arguments arguments = &body;
  device->launch(kernel, {1, 1, threads}, static_cast<const void*>(&arguments), sizeof(void*));
  device->wait_for_all();
}

// CUTLASS gives each layout as sizes and strides, from (lane, element) to an index that counts down the columns.
int place(int lane, int element, std::initializer_list<std::pair<int, int>> sizes_and_strides) {
  int rest = lane + kWarp * element, index = 0;
  for (const auto& [size, stride] : sizes_and_strides) {
    index += rest % size * stride;
    rest /= size;
  }
  return index;
}

// The figures are those of SM80_16x8x16_F32F16F16F32_TN, in which B is N × K.
TEST(Emulation, MmaHasTheLayoutThatCutlassGivesIt) {
  const auto a_at = [](int index) { return static_cast<float>(index * 37 % 101); };
  const auto b_at = [](int index) { return static_cast<float>(index * 53 % 127); };
  for (const bool bf16 : {false, true}) {
    run(kWarp, [&] {
      const auto pair = bf16 ? bf16_pair : f16_pair;
      const auto a = [&](int i) { return a_at(place(lane_index(), i, {{4, 32}, {8, 1}, {2, 16}, {2, 8}, {2, 128}})); };
      const auto b = [&](int i) { return b_at(place(lane_index(), i, {{4, 16}, {8, 1}, {2, 8}, {2, 64}})); };
      const Words as{{pair(a(0), a(1)), pair(a(2), a(3)), pair(a(4), a(5)), pair(a(6), a(7))}};
      Floats sums{{0, 1, 2, 3}};
      (bf16 ? mma<true> : mma<false>)(sums, as, pair(b(0), b(1)), pair(b(2), b(3)), 1);
      for (int i = 0; i < 4; ++i) {
        const int at = place(lane_index(), i, {{4, 32}, {8, 1}, {2, 16}, {2, 8}});
        auto expected = static_cast<float>(i);
        for (int k = 0; k < 16; ++k) expected += a_at(at % 16 + 16 * k) * b_at(at / 16 + 8 * k);
        EXPECT_EQ(sums[i], expected);
      }
    });
  }
}

// The figures are those of SM75_U32x4_LDSM_N and SM75_U16x8_LDSM_T, in elements and not bits.
TEST(Emulation, MatrixLoadsHaveTheLayoutsThatCutlassGivesThem) {
  run(kWarp, [] {
    auto* row = reinterpret_cast<uint16_t*>(shared_memory()) + 8 * (lane_index() ^ 21);
    std::iota(row, row + 8, 8 * lane_index());
    barrier();
    const Words plain = load_matrices<false>(row), turned = load_matrices<true>(row);
    for (int i = 0; i < 8; ++i) {
      EXPECT_EQ(plain[i / 2] >> (i % 2 * 16) & 0xFFFF, place(lane_index(), i, {{32, 2}, {2, 1}, {4, 64}}));
      EXPECT_EQ(turned[i / 2] >> (i % 2 * 16) & 0xFFFF, place(lane_index(), i, {{4, 16}, {8, 1}, {2, 8}, {4, 64}}));
    }
  });
}

TEST(Emulation, SharedMemoryIsGarbageUntilACopyIsWaitedFor) {
  const Floats source{{1, 2, 3, 4}};
  run(kWarp, [&] {
    std::byte* own = shared_memory() + 16 * thread_index();
    EXPECT_TRUE(std::isnan(load<float>(own)));
    store(own, source);
    copy_async(own, &source, thread_index() % 2 == 0);
    barrier();
    EXPECT_TRUE(std::isnan(load<float>(own)));
    wait_for_copies();
    EXPECT_EQ(load<Floats>(own)[3], thread_index() % 2 == 0 ? 4 : 0);
  });
}

TEST(EmulationDeathTest, WhatACardWouldRefuseIsAFault) {
  const auto only_before = [](int thread) {
    return [thread] {
      if (thread_index() < thread) barrier();
    };
  };
  EXPECT_DEATH(run(64, only_before(5)), "lanes of a warp diverged");
  EXPECT_DEATH(run(64, only_before(32)), "warps of a block diverged");
  EXPECT_DEATH(run(32, [] { load<Words>(shared_memory() + 8); }), "misaligned");
  EXPECT_DEATH(run(32, [] { load_matrices<false>(shared_memory() + 1024); }), "outside shared memory");
  EXPECT_DEATH(run(32, [] { store(shared_memory() + 1024, 1.0F); }), "AddressSanitizer");
  EXPECT_DEATH(run(96, [] {}), "bad block");
  EXPECT_DEATH(run(32, [] {}, 49 << 10), "too much shared memory");
  EXPECT_DEATH(run(32, [] {}, 100 << 10, true), "too much shared memory");
  run(32, [] {}, 99 << 10, true);
}

TEST(EmulationDeathTest, TheHostMayNotTouchTheCardsMemory) {
  const auto device = open_device();
  void* memory = device->allocate(64, Place::kVram);
  EXPECT_DEATH(*static_cast<volatile int*>(memory) = 1, "use-after-poison");
  device->release(memory, Place::kVram);
}

TEST(Emulation, TheSurveyOfACardRunsToItsEnd) {
  const test::Survey survey = test::survey_card(test::kTinySurvey);
  EXPECT_TRUE(survey.agrees_with_cpu);
  EXPECT_NE(survey.table.find("Prefill"), std::string::npos);
  EXPECT_EQ(survey.table.find("skipped"), std::string::npos);
  std::cout << survey.table;
}

}  // namespace
}  // namespace pagoda::cuda
