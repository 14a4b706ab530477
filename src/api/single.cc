#include "api/single.h"

#include "ir/simplify.h"

namespace lastbit {

// Racing threads each insert one, which share their Compiled.
const Single& Key::insert(Builder builder, NodeId output) const {
  Program program{std::move(builder.nodes), {output}};
  drop_dead_nodes(program);
  auto* const single = new Single{bits_, compile(Kernel(std::move(program))),
                                  std::move(builder.numbers), list().load()};
  while (!list().compare_exchange_weak(single->next, single)) {
  }
  return *single;
}

}  // namespace lastbit
