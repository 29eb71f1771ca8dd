// What this process may really use of the machine, with its control group's limits.
#pragma once

#include <cstdint>
#include <filesystem>

namespace pagoda {

// `root` is where /proc and /sys are.
uint64_t available_memory_bytes(const std::filesystem::path& root = "/");

// Physical cores in the affinity mask, capped by the control group's CPU quota. At least 1.
int available_cores(const std::filesystem::path& root = "/");

}  // namespace pagoda
