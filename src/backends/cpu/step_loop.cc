#include "backends/cpu/step_loop.h"

#include <memory>

namespace lastbit::cpu {

char* thread_memory(i64 bytes) {
  struct alignas(kLine) Line {
    char bytes[kLine];
  };
  thread_local struct {
    std::unique_ptr<Line[]> lines;
    i64 size = 0;
  } memory;
  if (bytes > memory.size) {
    memory.lines = std::make_unique<Line[]>(bytes / kLine + 1);
    memory.size = bytes;
  }
  return memory.lines[0].bytes;
}

}  // namespace lastbit::cpu
