// The verifiers of Graphs and Kernels catch planted faults.
#include <gmock/gmock.h>

#include "ir/graph.h"
#include "ir/kernel.h"

namespace lastbit {
namespace {

using enum DType;

template <class Form>
void expect_fault(Form form, const char* message, void (*plant)(Form&)) {
  form.verify();
  plant(form);
  EXPECT_THAT([&] { form.verify(); },
              testing::ThrowsMessage<std::logic_error>(testing::HasSubstr(message)));
}

// x / sum(x), with these nodes.
constexpr NodeId kInput = 0;
constexpr NodeId kLoad = 1;
constexpr NodeId kSum = 2;
constexpr NodeId kQuotient = 3;

Graph shares() {
  Graph graph({});
  graph.inputs = {graph.add_shaped({}, graph.shapes.id_of({4, 5}))};
  graph.details[kInput].is_place = true;
  graph.reduce(Op::add, graph.read(kInput), 0b10, {4, 1}, true);
  graph.infer_shapes(graph.add(Kind::apply, float32, {kLoad, kSum}, Op::div));
  graph.results = {{nullptr, kQuotient, float32}};
  return graph;
}

TEST(Verifiers, OfAGraph) {
  const auto expect = [](const char* message, void (*plant)(Graph&)) {
    expect_fault(shares(), message, plant);
  };
  expect("too early", [](Graph& g) { g.nodes[kSum].args[0] = kQuotient; });
  expect("without a load", [](Graph& g) { g.nodes[kQuotient].args[0] = kInput; });
  expect("wrong dtype", [](Graph& g) { g.nodes[kQuotient].dtype = float64; });
  expect("no combiner", [](Graph& g) { g.nodes[kSum].op = Op::sub; });
  expect("window does not exist", [](Graph& g) { g.windows.clear(); });
  expect("broadcast", [](Graph& g) { g.details[kSum].shape = g.shapes.id_of({3, 1}); });
  expect("back end", [](Graph& g) { g.nodes[kQuotient].kind = Kind::pack; });
  expect("a store", [](Graph& g) { g.stores.push_back({kLoad, kSum, kQuotient}); });
}

TEST(Verifiers, OfAKernel) {
  Builder steps;
  const NodeId x = steps.add(Kind::input, float32, {});
  const NodeId total = steps.add(Kind::reduce, float32, {x}, Op::add);
  const NodeId share = steps.add(Kind::apply, float32, {x, total}, Op::div);
  const Kernel kernel({steps.nodes, {share}}, {false, false}, 10);
  const auto expect = [&](const char* message, void (*plant)(Kernel&)) {
    expect_fault(kernel, message, plant);
  };
  expect("not complete", [](Kernel& k) { k.phases.back().sweep = 0; });
  expect("not written", [](Kernel& k) { k.phases.erase(k.phases.begin()); });
  expect("outputs are missing", [](Kernel& k) { k.phases.pop_back(); });
  expect("another dtype", [](Kernel& k) { k.operands[0].dtype = float64; });
  expect("not elementwise", [](Kernel& k) { k.phases.back().body.nodes.back().kind = Kind::scan; });
}

}  // namespace
}  // namespace lastbit
