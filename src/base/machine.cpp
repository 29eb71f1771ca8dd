#include "base/machine.h"

#include <sched.h>

#include <algorithm>
#include <fstream>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/error.h"

namespace pagoda {
namespace {

namespace fs = std::filesystem;

// The number at the stream's position. There is none for the two spellings of no limit, "max" and -1.
std::optional<uint64_t> next_number(std::istream& stream) {
  int64_t number = 0;
  if (stream >> number && number >= 0) return number;
  return std::nullopt;
}

std::optional<uint64_t> read_number(const fs::path& path) {
  std::ifstream file(path);
  return next_number(file);
}

// From a file whose lines are a name and a number.
std::optional<uint64_t> read_field(const fs::path& path, std::string_view name) {
  std::ifstream file(path);
  for (std::string word; file >> word;) {
    if (word == name) return next_number(file);
  }
  return std::nullopt;
}

// The folders of this process's control group and of its ancestors, whose limits all apply. An empty `controller`
// means version 2. A container sees its own group at the top, and the folders below that do not exist.
std::vector<fs::path> control_groups(const fs::path& root, std::string_view controller) {
  std::vector<fs::path> folders;
  std::ifstream file(root / "proc/self/cgroup");
  for (std::string id, controllers, group;
       std::getline(file, id, ':') && std::getline(file, controllers, ':') && std::getline(file, group);) {
    if (fmt::format(",{},", controllers).find(fmt::format(",{},", controller)) == std::string::npos) continue;
    folders.push_back(root / "sys/fs/cgroup" / controller);
    for (const fs::path& part : fs::path(group).relative_path()) folders.push_back(folders.back() / part);
  }
  return folders;
}

struct MemoryFiles {
  std::string_view controller, limit, usage, stat_prefix;
};

// Past memory.high a group is throttled, which is no place to serve from either.
constexpr MemoryFiles kMemoryFiles[] = {
    {"", "memory.max", "memory.current", ""},
    {"", "memory.high", "memory.current", ""},
    {"memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"},
};

// Cached files count as free, since the kernel drops them when memory is needed.
std::optional<uint64_t> room_in_group(const fs::path& group, const MemoryFiles& files) {
  const auto limit = read_number(group / files.limit);
  if (!limit) return std::nullopt;
  uint64_t used = read_number(group / files.usage).value_or(0);
  for (const char* cache : {"active_file", "inactive_file"}) {
    used -=
        std::min(used, read_field(group / "memory.stat", fmt::format("{}{}", files.stat_prefix, cache)).value_or(0));
  }
  return *limit - std::min(*limit, used);
}

uint64_t physical_cores(const fs::path& root) {
  std::vector<cpu_set_t> mask(16);  // the call fails unless there is a bit for every CPU that the kernel allows
  const size_t mask_bytes = mask.size() * sizeof(cpu_set_t);
  PAGODA_CHECK(sched_getaffinity(0, mask_bytes, mask.data()) == 0);
  std::set<uint64_t> cores;  // each known by the first of its hardware threads
  for (size_t cpu = 0; cpu < mask_bytes * 8; ++cpu) {
    if (!CPU_ISSET_S(cpu, mask_bytes, mask.data())) continue;
    const fs::path siblings = root / fmt::format("sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu);
    cores.insert(read_number(siblings).value_or(cpu));
  }
  return cores.size();
}

}  // namespace

uint64_t available_memory_bytes(const fs::path& root) {
  const fs::path meminfo = root / "proc/meminfo";
  const auto kibibytes = read_field(meminfo, "MemAvailable:");
  if (!kibibytes) throw Error("{}: cannot read MemAvailable; mount /proc", meminfo.string());
  uint64_t bytes = *kibibytes * 1024;
  for (const MemoryFiles& files : kMemoryFiles) {
    for (const fs::path& group : control_groups(root, files.controller)) {
      bytes = std::min(bytes, room_in_group(group, files).value_or(bytes));
    }
  }
  return bytes;
}

int available_cores(const fs::path& root) {
  uint64_t cores = physical_cores(root);
  // Rounded down: threads that wait for each other all stall when one is throttled.
  const auto apply_quota = [&](std::optional<uint64_t> quota, std::optional<uint64_t> period) {
    if (quota && period > 0U) cores = std::min(cores, *quota / *period);
  };
  for (const fs::path& group : control_groups(root, "")) {
    std::ifstream file(group / "cpu.max");
    const auto quota = next_number(file);
    apply_quota(quota, next_number(file));
  }
  for (const fs::path& group : control_groups(root, "cpu")) {
    apply_quota(read_number(group / "cpu.cfs_quota_us"), read_number(group / "cpu.cfs_period_us"));
  }
  return std::max(static_cast<int>(cores), 1);
}

}  // namespace pagoda
