// From source to machine code, with NVRTC. Needs no GPU and no driver.
#pragma once

#include <memory>
#include <string>

#include "backends/cuda/disk_cache.h"

namespace lastbit::cuda {

class Compiler {
 public:
  // Loads the NVRTC that comes nearest to the architecture (90 is compute capability 9.0), of those
  // whose code a driver for CUDA `cuda_major` runs. If there is none, the DeviceError says what to
  // install.
  Compiler(int architecture, int cuda_major);

  // A cubin or, for a GPU newer than NVRTC, PTX that the driver finishes. The source may include
  // the embedded headers. A failure carries NVRTC's log.
  std::string compile(const std::string& source) const;
  std::string compile(const std::string& source, const DiskCache& cache) const;

  // The version and the file.
  std::string describe() const;

 private:
  struct Nvrtc;
  std::shared_ptr<const Nvrtc> nvrtc_;
  int architecture_;
};

}  // namespace lastbit::cuda
