// Threads that share the tasks of one operation after another. They spin between operations and sleep when idle.
#pragma once

#include <atomic>
#include <cstdint>
#include <thread>
#include <vector>

namespace pagoda::cpu {

class ThreadPool {
 public:
  // The caller counts as one of them.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int threads() const { return static_cast<int>(shares_.size()); }

  // Calls `task(index, thread)` for each index below `count`, and returns when all are done. Each thread goes through
  // its own share in order, so that it reads memory as one stream, and then helps with the others'. A thread that
  // the system has put aside therefore holds up only the few tasks that it has claimed.
  template <class Task>
  void run(int count, const Task& task) {
    const Call call = [](const void* closure, int index, int thread) {
      (*static_cast<const Task*>(closure))(index, thread);
    };
    run(count, &task, call);
  }

 private:
  using Call = void (*)(const void* closure, int index, int thread);

  struct alignas(64) Share {
    std::atomic<int> next{0};
    int end = 0;
  };

  void run(int count, const void* closure, Call call);
  void take_tasks(int thread);
  void serve(int thread);
  void stop();
  void await_job_after(uint32_t job);

  std::vector<Share> shares_;
  alignas(64) std::atomic<uint32_t> job_{0};  // counts up; odd while a job is open to helpers
  const void* closure_ = nullptr;
  Call call_ = nullptr;
  std::atomic<bool> stopping_{false};
  alignas(64) std::atomic<int> helpers_{0};  // workers that may be reading the job
  alignas(64) std::vector<std::jthread> workers_;
};

}  // namespace pagoda::cpu
