#include "lastbit/call.h"

#include <algorithm>
#include <array>
#include <concepts>
#include <cstring>

#include "api/single.h"
#include "backends/cpu/one_group.h"
#include "ir/builder.h"
#include "layout/overlap.h"
#include "layout/plan.h"
#include "layout/shape.h"
#include "refuse.h"
#include "runtime/execute.h"
#include "runtime/float_mode.h"

namespace lastbit {
namespace {

// The arrays and numbers of a call with one result.
class Operands {
 public:
  Operands(std::string_view function, const View* out) : function_(function), out_(out) {
    if (out != nullptr) device_ = out->device;
  }

  void add(Encoded number) { numbers_[number_count_++] = number.bits; }

  void add(std::string_view argument, const View& view) {
    if (array_count_ == 0 && out_ == nullptr) device_ = view.device;
    check_view(function_, argument, view, device_);
    if (out_ != nullptr && !broadcasts_to(view.shape, out_->shape)) {
      refuse<ValueError>(function_, argument, " has shape ", to_string(view.shape),
                         ", which does not broadcast to the output's ", to_string(out_->shape));
    }
    if (out_ == nullptr && array_count_ == 0) {
      fresh_.shape = view.shape;
    } else if (out_ == nullptr && !broadcast_into(fresh_.shape, view.shape)) {
      refuse<ValueError>(function_, argument, " has shape ", to_string(view.shape),
                         ", which does not broadcast with ", shapes());
    }
    views_[array_count_++] = &view;
  }

  void run(const Compiled& compiled, DType dtype, Order order, Library& library) {
    if (out_ != nullptr) {
      check_output(function_, "the output", *out_, device_);
    } else {
      if (array_count_ > 1) checked_size(function_, "the result", fresh_.shape);
      allocate_result(fresh_, dtype, device_,
                      std::span(views_).first(order == Order::same ? array_count_ : 0), library);
    }
    const View& result = out_ != nullptr ? *out_ : fresh_;
    views_[array_count_] = &result;
    execute(compiled,
            {.shape = result.shape,
             .views = std::span(views_).first(array_count_ + 1),
             .numbers = std::span(numbers_).first(number_count_),
             .device = device_,
             .outputs_are_fresh = out_ == nullptr},
            library);
  }

 private:
  std::string shapes() const {
    std::string text;
    for (int k = 0; k < array_count_; ++k)
      (text += k == 0 ? "" : " and ") += to_string(views_[k]->shape);
    return text;
  }

  std::string_view function_;
  const View* out_;
  Device device_;
  int array_count_ = 0;
  int number_count_ = 0;
  std::array<const View*, kMaxArguments + 1> views_{};
  std::array<u64, kMaxArguments> numbers_{};
  View fresh_;
};

// Among the elements along the axes from `axis` on.
template <class T>
bool has_negative(const View& view, void* first, int axis) {
  T signs = 0;
  const i64 count = axis < view.rank() ? view.shape[axis] : 1;
  const i64 stride = axis < view.rank() ? view.strides[axis] : 0;
  for (i64 k = 0; k < (stride == 0 ? std::min<i64>(count, 1) : count); ++k) {
    T value = 0;
    if (axis + 1 >= view.rank()) {
      std::memcpy(&value, advanced(first, k * stride), sizeof value);
    } else if (has_negative<T>(view, advanced(first, k * stride), axis + 1)) {
      return true;
    }
    signs |= value;
  }
  return signs < 0;
}

// Only on the CPU: a GPU would have to be waited for.
void check_exponents(const View& y) {
  visit(y.dtype, [&]<class T>(T) {
    if constexpr (std::signed_integral<T>) {
      if (y.device.is_cpu() && y.size() != 0 && has_negative<T>(y, y.data, 0))
        refuse_negative_power();
    }
  });
}

void convert(std::string_view function, const Operand& x, const View* out, DType dtype, Order order,
             Library& library) {
  const DefaultFloatMode mode;
  Operands operands(function, out);
  if (x.number) {
    operands.add(encode(*x.number, dtype, function, "value"));
  } else {
    operands.add("x", x.view);
    if (out != nullptr && x.view.dtype == dtype && same_elements(x.view, *out)) {
      check_output(function, "the output", *out, out->device);
      return;
    }
  }
  const DType from = x.number ? dtype : x.view.dtype;
  Key key(Key::Family::conversion);
  key.add(x.number.has_value(), 1);
  key.add(from, 4);
  key.add(dtype, 4);
  const Single& single = key.find([&](Builder& builder) {
    return builder.cast(builder.add(x.number ? Kind::number : Kind::input, from, {}), dtype);
  });
  operands.run(*single.compiled, dtype, order, library);
}

}  // namespace

void call(Op op, std::span<const Operand> arguments, const View* out, Library& library) {
  const DefaultFloatMode mode;
  const Operation& row = operation(op);
  if (std::ssize(arguments) != row.arity)
    refuse<TypeError>(row.name, "takes ", row.arity, " arguments");
  std::array<Value, kMaxArguments> storage;
  const std::span values = std::span(storage).first(row.arity);
  for (int k = 0; k < row.arity; ++k) {
    const Operand& given = arguments[k];
    values[k] = given.number ? Value::of(*given.number)
                             : Value{given.view.dtype,
                                     strength_of(given.view.rank(), given.weak, library.promotion)};
  }
  const Signature signature = resolve(row, values, library.promotion);
  const DType dtype = out != nullptr ? out->dtype : signature.result;
  if (dtype != signature.result) check_store(row.name, "the output", signature.result, dtype);

  Operands operands(row.name, out);
  Key key(Key::Family::operation);
  key.add(op, 8);
  key.add(signature.common, 4);
  key.add(dtype, 4);
  for (int k = 0; k < row.arity; ++k) {
    key.add(values[k].number != nullptr ? DType{} : values[k].dtype, 4);
    key.add(values[k].strength, 2);
    if (values[k].number != nullptr) {
      operands.add(encode(*values[k].number, row, signature, k));
    } else {
      operands.add(row.arguments[k], arguments[k].view);
    }
  }
  if (row.rule == Rule::power && library.promotion.checks_exponents &&
      !is_float(signature.common) && !arguments[1].number) {
    check_exponents(arguments[1].view);
  }
  const Single& single = key.find([&](Builder& builder) {
    u32 slot = 0;
    for (Value& value : values) {
      if (value.number == nullptr)
        value.node = builder.add(Kind::input, value.dtype, {}, {}, slot++);
    }
    return builder.stored(builder.apply(row, signature, values), dtype);
  });
  operands.run(*single.compiled, dtype, Order::same, library);
}

template <class T>
T call_on_scalar(Op op, T x) {
  const DefaultFloatMode mode;
  cpu::run_on_one(op, dtype_of<T>(), &x);
  return x;
}
template float call_on_scalar(Op, float);
template double call_on_scalar(Op, double);

void copy(std::string_view function, const Operand& x, const View& out, Library& library) {
  convert(function, x, &out, out.dtype, Order::same, library);
}

void duplicate(std::string_view function, const View& x, DType dtype, Order order,
               Library& library) {
  convert(function, x, nullptr, dtype, order, library);
}

}  // namespace lastbit
