#include "api/sums.h"

#include <algorithm>
#include <array>

#include "api/execute.h"
#include "api/single.h"
#include "cpu/float_mode.h"
#include "lastbit/fuse.h"
#include "layout/shape.h"

namespace lastbit {
namespace {

DType dtype_of_sum(DType terms, const Promotion& rules) {
  if (is_float(terms)) return terms;
  return integer_dtype(std::max(size_of(terms), size_of(rules.default_integer)),
                       !is_unsigned(terms) || rules.sums_are_signed);
}

// `totals` is row-major.
void add_up(const View& x, const SumRule& rule, const View& totals, Library& library) {
  Key key(Key::Family::sum);
  key.add(x.dtype, 4);
  key.add(rule.result, 4);
  const Single& single = key.find([&](Builder& builder) {
    const NodeId input = builder.add(Kind::input, x.dtype, {});
    return Output{.node = rule.add_terms(builder, {x.dtype, Strength::array, input}), .summed = 1};
  });

  View target = totals;
  target.shape = x.shape;
  u64 summed = 0;
  for (int k = 0; k < x.rank(); ++k) {
    if ((rule.axes >> k & 1) == 0 || x.shape[k] == 1) continue;
    summed |= u64{1} << k;
    target.shape[k] = 1;
  }
  target.strides = row_major_strides(target.shape, size_of(target.dtype));
  std::array<const View*, 2> views = {&x, &target};
  execute(*single.compiled,
          {.shape = x.shape,
           .views = views,
           .numbers = single.numbers,
           .device = x.device,
           .has_sum = true,
           .summed = summed,
           .outputs_are_fresh = true},
          library);
}

}  // namespace

SumRule::SumRule(const Dims& terms, DType dtype, const std::optional<Dims>& given_axes,
                 bool keepdims, std::optional<DType> wanted, const Promotion& rules)
    : axes(given_axes ? 0 : ~u64{0}),
      result(wanted.value_or(dtype_of_sum(dtype, rules))),
      total(is_float(result) ? widened(result) : DType::int64) {
  for (const i64 axis : given_axes.value_or(Dims())) checked_axis("sum", axis, terms.size(), axes);
  for (int k = 0; k < terms.size(); ++k) {
    if ((axes >> k & 1) == 0) {
      shape.push_back(terms[k]);
    } else if (keepdims) {
      shape.push_back(1);
    }
  }
}

NodeId SumRule::add_terms(Builder& builder, const Value& x) const {
  return builder.cast(is_float(result) ? x.node : builder.stored(x, result), total);
}

void sum(const View& x, const SumOptions& options, Library& library) {
  const cpu::DefaultFloatMode mode;
  check_view("sum", "x", x, x.device);
  const SumRule rule(x.shape, x.dtype, options.axes, options.keepdims, options.dtype,
                     library.promotion);
  View result;
  result.shape = rule.shape;
  allocate_result(result, rule.result, x.device, {}, library);
  if (x.size() == 0) {
    copy("sum", 0, result, library);
  } else if (rule.total == rule.result) {
    add_up(x, rule, result, library);
  } else {
    View totals = result;
    totals.dtype = rule.total;
    totals.strides = row_major_strides(totals.shape, size_of(rule.total));
    Scratch scratch(library);
    scratch.allocate(totals);
    add_up(x, rule, totals, library);
    copy("sum", totals, result, library);
  }
}

Tensor sum(const View& x, const SumOptions& options) {
  detail::Tensors library;
  sum(x, options, library);
  return std::move(library.results[0]);
}

}  // namespace lastbit
