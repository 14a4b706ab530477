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
constexpr i64 kFewTerms = 1 << 15;    // up to which warps wait on their terms, and more are better
constexpr i64 kLeastWarpTerms = 128;  // from which the threads of a warp share that reading

bool is_aligned(const View& view) {
  auto bits = reinterpret_cast<u64>(view.data);
  for (const i64 stride : view.strides) bits |= stride;
  return bits % size_of(view.dtype) == 0;
}

// Turns the innermost dimension of a gather into one of SixteenBytes, if it can.
bool widen(IndexedArguments& arguments, int size) {
  constexpr i64 kWide = sizeof(SixteenBytes);
  auto& [extent, inner] = arguments.dimensions[0];
  if (arguments.rank == 0 || inner.positions != 0 || inner.source != size || inner.target != size)
    return false;
  u64 bits = reinterpret_cast<u64>(arguments.source) | reinterpret_cast<u64>(arguments.target) |
             arguments.step | extent * size;
  for (int dim = 1; dim < arguments.rank; ++dim)
    bits |= arguments.dimensions[dim].strides.source | arguments.dimensions[dim].strides.target;
  if (bits % kWide != 0) return false;
  extent /= kWide / size;
  arguments.threads /= kWide / size;
  inner.source = inner.target = kWide;
  for (int bytes = size; bytes < 8; bytes *= 2) arguments.missing |= arguments.missing << 8 * bytes;
  return true;
}

// `step` is a function of device/indexed.h or warp_scatter.h, and `element` its type.
std::string source_of(const IndexedWalk& walk, const std::string& step,
                      const std::string& element) {
  return R"(#include "backends/cuda/device/warp_scatter.h"

extern "C" __global__ void lastbit_kernel(
    const __grid_constant__ lastbit::cuda::IndexedArguments arguments) {
  const lastbit::i64 width = blockDim.x;
  for (auto k = blockIdx.x * width + threadIdx.x; k < arguments.threads; k += gridDim.x * width)
    lastbit::cuda::)" +
         step + "<" + element +
         (std::ranges::all_of(walk.views, is_aligned) ? ", true" : ", false") +
         ">(arguments, k);\n}\n";
}

}  // namespace

IndexedLaunch::IndexedLaunch(const Kernel& kernel, const Pass& pass) {
  const IndexedWalk walk(kernel, pass);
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
  const bool has_columns = plan.stride(kPositions, 0) == 0;
  const bool by_warps = arguments.terms.extent >= kLeastWarpTerms &&
                        (has_columns || plan.size() < kScatterThreads / 4);
  arguments.columns.extent = 1;
  for (int dim = 0; dim < plan.rank(); ++dim) {
    if (plan.extent(dim) == 1) continue;
    const bool is_of_columns = by_warps && has_columns && dim == 0;
    auto& own = is_of_columns ? arguments.columns : arguments.dimensions[arguments.rank++];
    own = {plan.extent(dim),
           {plan.stride(kSource, dim), plan.stride(kPositions, dim), plan.stride(kTarget, dim)}};
  }
  const i64 columns = arguments.columns.extent;
  const i64 each_span =
      by_warps ? plan.size() / columns * ((columns + kWarp - 1) / kWarp) * kWarp : plan.size();
  const i64 threads = (by_warps && arguments.terms.extent <= kFewTerms ? 4 : 1) * kScatterThreads;
  const i64 spans = walk.gathers ? 1 : std::clamp<i64>(threads / each_span, 1, walk.extent);
  arguments.span = (walk.extent + spans - 1) / spans;
  arguments.threads = each_span * spans;
  const int size = size_of(walk.views[kSource].dtype);
  if (!walk.gathers) {
    source = source_of(walk, by_warps ? "warp_scatter" : "scatter", size == 4 ? "float" : "double");
  } else {
    const bool is_wide = widen(arguments, size);
    source = source_of(
        walk, "gather",
        is_wide ? "lastbit::cuda::SixteenBytes" : "lastbit::u" + std::to_string(8 * size));
  }
  blocks = static_cast<u32>(std::min((arguments.threads + kBlock - 1) / kBlock, kMostBlocks));
}

}  // namespace lastbit::cuda
