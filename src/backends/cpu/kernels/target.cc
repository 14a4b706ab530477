// Gathers this target's kernels.
#include "backends/cpu/target.h"

#include "backends/cpu/kernels/families.h"

namespace lastbit::cpu::LASTBIT_TARGET {

#if defined(__AVX512F__) && defined(LASTBIT_HIGHWAY)
constexpr int kJitBytes = 64;
#elif defined(__AVX2__) && defined(LASTBIT_HIGHWAY)
constexpr int kJitBytes = 32;
#else
constexpr int kJitBytes = 0;
#endif

extern const Reducers kReducers;
extern const Casts kCasts;
extern const MoveKernels kMoveKernels;
extern const CompressKernels kCompressKernels;
extern constexpr Target kTarget = {kKernelsByOp, &kCasts,           &kMoveKernels,
                                   &kReducers,   &kCompressKernels, kJitBytes};

}  // namespace lastbit::cpu::LASTBIT_TARGET
