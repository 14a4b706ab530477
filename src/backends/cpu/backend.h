// The CPU back end: walks a Plan in blocks that fit the cache, and runs a Kernel's steps on each.
#pragma once

#include "runtime/backend.h"

namespace lastbit::cpu {

const Backend& backend();

}  // namespace lastbit::cpu
