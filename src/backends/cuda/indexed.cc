#include "backends/cuda/indexed.h"

#include <algorithm>
#include <limits>

#include "backends/cuda/device/interface.h"
#include "ir/promotion.h"
#include "layout/shape.h"
#include "runtime/indexed.h"

namespace lastbit::cuda {
namespace {

using enum IndexedWalk::Operand;

constexpr i64 kMostBlocks = 1 << 20;
// Each thread of a scatter reads all the positions, so it has no more than fill the GPU.
constexpr i64 kScatterThreads = 1 << 16;

bool is_aligned(const View& view) {
  auto bits = reinterpret_cast<u64>(view.data);
  for (const i64 stride : view.strides) bits |= stride;
  return bits % size_of(view.dtype) == 0;
}

std::string source_of(const IndexedWalk& walk) {
  const int size = size_of(walk.views[kSource].dtype);
  const std::string step = walk.gathers ? "gather<lastbit::u" + std::to_string(8 * size)
                           : size == 4  ? "scatter<float"
                                        : "scatter<double";
  return R"(#include "backends/cuda/device/indexed.h"
#include "backends/cuda/device/interface.h"

extern "C" __global__ void lastbit_kernel(
    const __grid_constant__ lastbit::cuda::IndexedArguments arguments) {
  const lastbit::i64 width = blockDim.x;
  for (auto k = blockIdx.x * width + threadIdx.x; k < arguments.threads; k += gridDim.x * width)
    lastbit::cuda::)" +
         step + (std::ranges::all_of(walk.views, is_aligned) ? ", true" : ", false") +
         ">(arguments, k);\n}\n";
}

}  // namespace

IndexedLaunch::IndexedLaunch(const Kernel& kernel, const Pass& pass) {
  const IndexedWalk walk(kernel, pass);
  source = source_of(walk);
  Dims shape = pass.shape;
  if (!walk.gathers) {
    const auto along = [&](int k) {
      return broadcast_stride(walk.views[k], shape.size(), walk.axis);
    };
    arguments.terms = {shape[walk.axis], {along(kSource), along(kPositions), 0}};
    shape[walk.axis] = 1;
  }
  const Plan plan = walk.plan(shape);
  arguments.source = plan.operands()[kSource].data;
  arguments.positions = plan.operands()[kPositions].data;
  arguments.target = plan.operands()[kTarget].data;
  arguments.extent = walk.extent;
  arguments.step = walk.step;
  arguments.wrap = walk.wraps ? walk.extent : 0;
  if (const DType dtype = walk.views[kSource].dtype; is_float(dtype))
    arguments.missing = encode(std::numeric_limits<double>::quiet_NaN(), dtype, {}, {}).bits;
  for (int dim = 0; dim < plan.rank(); ++dim) {
    if (plan.extent(dim) == 1) continue;
    arguments.dimensions[arguments.rank++] = {
        plan.extent(dim),
        {plan.stride(kSource, dim), plan.stride(kPositions, dim), plan.stride(kTarget, dim)}};
  }
  const i64 spans =
      walk.gathers ? 1 : std::clamp<i64>(kScatterThreads / plan.size(), 1, walk.extent);
  arguments.span = (walk.extent + spans - 1) / spans;
  arguments.threads = plan.size() * spans;
  blocks = static_cast<u32>(std::min((arguments.threads + kBlock - 1) / kBlock, kMostBlocks));
}

}  // namespace lastbit::cuda
