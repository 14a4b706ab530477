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
extern const Movers kMovers;
extern const Packers kPackers;
extern constexpr Target kTarget = {kKernelsByOp, &kCasts,   &kMovers,
                                   &kReducers,   &kPackers, kJitBytes};

}  // namespace lastbit::cpu::LASTBIT_TARGET
