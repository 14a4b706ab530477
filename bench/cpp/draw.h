// Cases drawn from a seed, ranked by their ratio to the fastest peer.
#pragma once

#include <cstdint>

namespace bench {

void print_draw(int count, std::uint64_t seed);

}  // namespace bench
