// Writes to device memory from a kernel's parameter, which a graph captures by value. It would
// capture a copy from the host by address.
#pragma once

#include "backends/cuda/device/interface.h"

extern "C" __global__ void lastbit_kernel(const __grid_constant__ lastbit::cuda::Upload upload) {
  upload.destination[threadIdx.x] = upload.words[threadIdx.x];
}
