#include "ir/operation_rows.h"
#include "lastbit/operation.h"

namespace lastbit {

std::span<const Operation> operations() { return kOperationRows; }

}  // namespace lastbit
