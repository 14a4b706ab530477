#include "lastbit/random.h"

#include <array>

#include "api/draws.h"
#include "api/single.h"
#include "layout/plan.h"
#include "layout/shape.h"
#include "refuse.h"
#include "runtime/execute.h"
#include "runtime/float_mode.h"

namespace lastbit {
namespace {

// The seed, the sequence, any number p, and the Program's own constants.
using Numbers = std::array<u64, 8>;

u64 seed_of(std::string_view function, const Random& random) {
  if (!random.seed) return fresh_seed();
  const Number* const seed = std::get_if<Number>(&*random.seed);
  if (seed == nullptr) refuse<TypeError>(function, "seed is a stand-in, but x is none");
  return encode_seed(function, *seed).bits;
}

// An index operand: each element's address is its position in the stream.
View positions_of(std::string_view function, const Dims& shape, const Random& random) {
  View positions;
  positions.data = advanced(nullptr, static_cast<i64>(random.offset));
  positions.dtype = DType::uint8;
  positions.shape = shape;
  positions.strides = random.strides ? *random.strides : row_major_strides(shape, 1);
  if (positions.strides.size() != shape.size())
    refuse<ValueError>(function, "strides do not fit the shape");
  return positions;
}

// `p` is null unless it is an array.
const Single& program_of(Distribution distribution, DType dtype, const View* p) {
  Key key(Key::Family::draw);
  key.add(distribution, 2);
  key.add(dtype, 4);
  key.add(p != nullptr, 1);
  if (p != nullptr) key.add(p->dtype, 4);
  return key.find([&](Builder& builder) {
    DrawNodes nodes{builder.add(Kind::index, DType::uint64, {}),
                    builder.add_number({DType::uint64, 0}), builder.add_number({DType::uint64, 0}),
                    0};
    if (p != nullptr) {
      nodes.p =
          builder.cast(builder.add(Kind::input, p->dtype, {}, {}, 1), probability_dtype(p->dtype));
    } else if (distribution == Distribution::bernoulli) {
      nodes.p = builder.add_number({DType::float64, 0});
    }
    return builder.cast(add_draw(builder, distribution, dtype, nodes), dtype);
  });
}

Tensor drawn(std::string_view function, Distribution distribution, const View& x, const Operand& p,
             const Random& random) {
  detail::Tensors library;
  draw(function, distribution, x, p, random, false, library);
  return std::move(library.results[0]);
}

}  // namespace

void draw(std::string_view function, Distribution distribution, const View& x, const Operand& p,
          const Random& random, bool in_place, Library& library) {
  const DefaultFloatMode mode;
  const DType dtype = draw_dtype(function, distribution, x.dtype,
                                 in_place ? std::nullopt : random.dtype, library.promotion);
  (in_place ? check_output : check_view)(function, "x", x, x.device);
  const bool is_trial = distribution == Distribution::bernoulli;
  const View* const chances = is_trial && !p.number ? &p.view : nullptr;
  if (chances != nullptr) {
    check_view(function, "p", *chances, x.device);
    check_probabilities(function, chances->shape, x.shape);
  }

  const Single& single = program_of(distribution, dtype, chances);
  Numbers numbers{};
  for (std::size_t k = 0; k < single.numbers.size(); ++k) numbers.at(k) = single.numbers[k];
  numbers[0] = seed_of(function, random);
  numbers[1] = random.sequence;
  if (is_trial && p.number) numbers[2] = encode_probability(function, *p.number).bits;
  if (!random.seed || random.is_fresh) check_not_captured(function, x.device, library);

  const View positions = positions_of(function, x.shape, random);
  View fresh;
  if (!in_place) {
    fresh.shape = x.shape;
    allocate_result(fresh, dtype, x.device, std::array{&x}, library);
  }
  library.updates_inputs = in_place;
  const View* const result = in_place ? &x : &fresh;
  std::array views = {&positions, chances != nullptr ? chances : result, result};
  execute(*single.compiled,
          {.shape = x.shape,
           .views = std::span(views).first(chances != nullptr ? 3 : 2),
           .numbers = std::span(numbers).first(single.numbers.size()),
           .device = x.device,
           .outputs_are_fresh = !in_place},
          library);
}

Tensor uniform_like(const View& x, const Random& random) {
  return drawn("uniform_like", Distribution::uniform, x, 0, random);
}

Tensor normal_like(const View& x, const Random& random) {
  return drawn("normal_like", Distribution::normal, x, 0, random);
}

Tensor bernoulli(const View& p, const Random& random) {
  return drawn("bernoulli", Distribution::bernoulli, p, p, random);
}

Tensor bernoulli_like(const View& x, const Operand& p, const Random& random) {
  return drawn("bernoulli_like", Distribution::bernoulli, x, p, random);
}

void bernoulli_(const View& x, const Operand& p, const Random& random) {
  detail::Tensors library;
  draw("bernoulli_", Distribution::bernoulli, x, p, random, true, library);
}

}  // namespace lastbit
