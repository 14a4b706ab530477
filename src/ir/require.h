// How a verifier fails: at a fault of lastbit's own, never of its caller's.
#pragma once

#include <stdexcept>
#include <string>

namespace lastbit {

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw std::logic_error(std::string("internal error in lastbit: ") + otherwise);
}

}  // namespace lastbit
