#include "kernels/cpu/thread_pool.h"

#include <immintrin.h>

#include <algorithm>
#include <chrono>

namespace pagoda::cpu {
namespace {

// Longer than the gap between two steps, so that workers stay hot while anyone is being served.
constexpr std::chrono::milliseconds kSpinBeforeSleep{2};

constexpr int kMaxClaimedTasks = 16;

// Spins for some microseconds, then offers the core to whatever else wants it. Returns whether `done` came true.
template <class Done>
bool spin_until(const Done& done) {
  for (int spins = 0; spins < 512; ++spins) {
    if (done()) return true;
    _mm_pause();
  }
  std::this_thread::yield();
  return false;
}

}  // namespace

ThreadPool::ThreadPool(int threads) : shares_(threads) {
  try {
    for (int thread = 1; thread < threads; ++thread) workers_.emplace_back([this, thread] { serve(thread); });
  } catch (...) {
    stop();  // those that did start are about to be joined
    throw;
  }
}

ThreadPool::~ThreadPool() { stop(); }

void ThreadPool::stop() {
  stopping_ = true;
  job_ += 2;
  job_.notify_all();
}

void ThreadPool::run(int count, const void* closure, Call call) {
  if (count <= 1 || workers_.empty()) {
    for (int index = 0; index < count; ++index) call(closure, index, 0);
    return;
  }
  closure_ = closure;
  call_ = call;
  const auto boundary = [&](int thread) { return static_cast<int>(int64_t{count} * thread / threads()); };
  for (int thread = 0; thread < threads(); ++thread) {
    shares_[thread].next.store(boundary(thread), std::memory_order_relaxed);
    shares_[thread].end = boundary(thread + 1);
  }
  ++job_;
  job_.notify_all();
  take_tasks(0);
  ++job_;
  while (!spin_until([&] { return helpers_ == 0; })) {
  }
}

void ThreadPool::take_tasks(int thread) {
  for (int turn = 0; turn < threads(); ++turn) {
    Share& share = shares_[(thread + turn) % threads()];
    // An atomic operation waits for all earlier stores, so tasks are claimed several at a time until few are left.
    for (int left = 0; (left = share.end - share.next.load(std::memory_order_relaxed)) > 0;) {
      const int claimed = std::clamp(left / 6, 1, kMaxClaimedTasks);
      const int first = share.next.fetch_add(claimed, std::memory_order_relaxed);
      for (int index = first; index < std::min(share.end, first + claimed); ++index) call_(closure_, index, thread);
    }
  }
}

void ThreadPool::serve(int thread) {
  for (uint32_t job = 0;;) {
    await_job_after(job);
    job = job_;
    if (stopping_) return;
    if (job % 2 == 0) continue;
    // A helper signs in before it checks that the job is still open, and `run` closes the job before it counts the
    // helpers. So either the helper sees it closed or `run` waits for the helper.
    ++helpers_;
    if (job_ == job) take_tasks(thread);
    --helpers_;
  }
}

void ThreadPool::await_job_after(uint32_t job) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinBeforeSleep;
  while (!spin_until([&] { return job_ != job; })) {
    if (std::chrono::steady_clock::now() > deadline) job_.wait(job);
  }
}

}  // namespace pagoda::cpu
