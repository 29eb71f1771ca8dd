#include "formats/mapped_file.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cstdint>

#include "formats/descriptor.h"

namespace pagoda {

MappedFile::MappedFile(std::filesystem::path path) : path_(std::move(path)) {
  const Descriptor file(path_, O_RDONLY | O_NONBLOCK);  // opening a pipe would wait for a writer
  struct stat status{};
  file.check(fstat(file.get(), &status) == 0);
  if (!S_ISREG(status.st_mode)) throw Error("{}: not a regular file", path_.string());
  if (status.st_size == 0) return;
  void* mapping = mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.get(), 0);
  file.check(mapping != MAP_FAILED);
  data_ = static_cast<std::byte*>(mapping);
  size_ = status.st_size;
}

MappedFile::~MappedFile() {
  if (data_) munmap(data_, size_);
}

void MappedFile::release(std::span<const std::byte> range) const {
  // The same advice would zero memory that is not a file's.
  const size_t offset = reinterpret_cast<uintptr_t>(range.data()) - reinterpret_cast<uintptr_t>(data_);
  if (offset >= size_ || range.size() > size_ - offset) return;
  const size_t into_page = offset % sysconf(_SC_PAGESIZE);
  madvise(data_ + offset - into_page, into_page + range.size(), MADV_DONTNEED);
}

}  // namespace pagoda
