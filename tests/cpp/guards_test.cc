// Work that a `where` discards is skipped, and no bit changes.
#include "ir/guards.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <random>

#include "backends/cpu/map_executable.h"
#include "backends/cpu/packing.h"
#include "ir/builder.h"
#include "ir/simplify.h"

namespace lastbit {
namespace {

using enum DType;

class Steps : public Builder {
 public:
  Steps() { numbers_are_literals = true; }

  NodeId operator()(Op op, std::initializer_list<NodeId> arguments) {
    const DType dtype = gives_bool(operation(op).rule) ? boolean : float32;
    return add(Kind::apply, dtype, arguments, op);
  }
  NodeId input(u32 slot) { return add(Kind::input, float32, {}, {}, slot); }
  NodeId number(float value) { return add_number({float32, std::bit_cast<u32>(value)}); }
};

TEST(Guards, FollowBranchesAndTheirDerivatives) {
  Steps step;
  const NodeId x = step.input(0);
  const NodeId shared = step(Op::exp, {x});
  const NodeId first = step(Op::log, {shared});
  const NodeId second = step(Op::erf, {shared});
  const NodeId mask = step(Op::less, {x, step.number(1)});
  const NodeId partial = step(Op::sin, {x});
  const NodeId value = step(Op::where, {mask, first, second});
  const NodeId slope = step(Op::where, {mask, step.number(0), step(Op::mul, {x, partial})});
  const NodeId blended = step(Op::cos, {x});
  const NodeId blend = step(Op::blend, {mask, blended, x});
  const Program program{step.nodes, {value, slope, blend}};

  const Guards guards(program);
  EXPECT_EQ(guards.of(shared), 0U);
  EXPECT_EQ(guards.of(blended), 0U);
  EXPECT_TRUE(guards.implies(guards.of(first), {mask, true}));
  EXPECT_TRUE(guards.implies(guards.of(second), {mask, false}));
  EXPECT_EQ(guards.of(partial), guards.of(second));
  const std::vector<NodeId> order = guards.order();
  EXPECT_LT(std::ranges::find(order, mask), std::ranges::find(order, first));
}

// Nested branches, with masks that are themselves computed in branches.
class Branches {
 public:
  explicit Branches(int seed) : random_(seed), values_{step.input(0), step.input(1)} {}

  NodeId value(int depth) {
    if (depth == 0) return values_[below(below(2) == 0 ? 2 : values_.size())];
    const NodeId node = fresh_value(depth - 1);
    if (below(4) == 0) values_.push_back(node);
    return node;
  }

  Steps step;

 private:
  std::size_t below(std::size_t count) { return random_() % count; }

  NodeId mask(int depth) {
    if (!masks_.empty() && below(2) == 0) return masks_[below(masks_.size())];
    return masks_.emplace_back(step(Op::less, {value(below(2) == 0 ? depth : 0), value(0)}));
  }

  NodeId fresh_value(int depth) {
    const NodeId x = value(depth);
    switch (below(10)) {
      case 0:
        return step(Op::where, {mask(depth), x, step.number(0)});
      case 1:
        return step(Op::where, {mask(depth), step.number(static_cast<float>(below(2))), x});
      case 2:
        return step(Op::where, {mask(depth), x, value(depth)});
      case 3:
        return step(Op::blend, {mask(depth), x, value(depth)});
      case 4:
      case 5:
        return step(std::array{Op::add, Op::sub, Op::mul}[below(3)], {x, value(depth)});
      case 6:
        return step.cast(step.cast(x, below(2) == 0 ? float64 : float16), float32);
      default:
        return step(std::array{Op::neg, Op::log, Op::erfcx, Op::lgamma, Op::cos}[below(5)], {x});
    }
  }

  std::mt19937 random_;
  std::vector<NodeId> values_;
  std::vector<NodeId> masks_;
};

using Arrays = std::vector<std::vector<float>>;

Arrays run(Program program, const std::vector<u64>& numbers, Arrays arrays) {
  drop_dead_nodes(program);
  const auto size = std::ssize(arrays[0]);
  arrays.resize(program.input_count());
  arrays.resize(arrays.size() + program.outputs.size(), std::vector<float>(size));
  const std::vector<View> views(arrays.begin(), arrays.end());
  std::vector<const View*> operands;
  operands.reserve(views.size());
  for (const View& view : views) operands.push_back(&view);
  cpu::MapExecutable(program).run(Plan({size}, operands, program.input_count()), numbers, false);
  arrays.erase(arrays.begin(), arrays.begin() + program.input_count());
  return arrays;
}

// The reference makes each float an output, which leaves nothing to discard.
TEST(Guards, PackingChangesNoBit) {
  int packed = 0;
  for (int seed = 0; seed < 1500; ++seed) {
    Branches branches(seed);
    const std::vector<NodeId> outputs{branches.value(6), branches.value(seed % 6)};
    const Program program{branches.step.nodes, outputs};
    Program everything = program;
    for (NodeId id = 0; id < program.nodes.size(); ++id) {
      if (program.nodes[id].dtype == float32) everything.outputs.push_back(id);
    }
    if (std::ranges::count(cpu::with_packing(program).nodes, Kind::unpack, &Node::kind) > 0)
      ++packed;

    std::mt19937 random(seed);
    Arrays inputs(2, std::vector<float>(std::array{1, 33, 256, 2100}[seed % 4]));
    for (std::vector<float>& input : inputs) {
      std::normal_distribution<float> normal(static_cast<float>(random() % 5), 1);
      std::ranges::generate(input, [&] { return normal(random); });
    }
    const Arrays found = run(program, branches.step.numbers, inputs);
    const Arrays wanted = run(everything, branches.step.numbers, inputs);
    const auto same = [](float a, float b) {
      return std::bit_cast<u32>(a) == std::bit_cast<u32>(b) || (std::isnan(a) && std::isnan(b));
    };
    for (std::size_t k = 0; k < found.size(); ++k)
      ASSERT_TRUE(std::ranges::equal(found[k], wanted[k], same)) << Kernel(program).describe();
  }
  EXPECT_GT(packed, 700);
}

}  // namespace
}  // namespace lastbit
