// The memory that a library exposes: through DLPack's C exchange API, a DLPack capsule, or a tuple.
// Each reader fills a view that has no dimensions yet, and gives false if the engine cannot use it.
#pragma once

#include "interpreter.h"
#include "lastbit/view.h"

struct DLPackExchangeAPI;

namespace lastbit::python {

// The producer's table of our major version, if it has the optional function that we call.
const DLPackExchangeAPI* exchange_api(nb::handle capsule);
bool read_exchanged(const DLPackExchangeAPI& exchange, nb::handle array, View& view);

// The capsule is not consumed: it keeps the memory, and frees the tensor itself.
bool read_capsule(nb::handle capsule, View& view);

// An `_adapters.Memory`, or None.
bool read_memory(nb::handle memory, View& view);

}  // namespace lastbit::python
