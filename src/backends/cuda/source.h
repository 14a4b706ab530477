// A kernel's CUDA source: the operands and the body, around the loops of device/.
#pragma once

#include <string>

#include "backends/cuda/specialisation.h"

namespace lastbit::cuda {

std::string kernel_source(const Kernel& kernel, const Specialisation& specialisation);

inline constexpr const char* kUploadSource = "#include \"backends/cuda/device/upload.h\"\n";

}  // namespace lastbit::cuda
