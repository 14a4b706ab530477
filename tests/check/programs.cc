// The reference does every step on its own: it gathers the operands index by index, has the
// library compute on those dense rows, and scatters. Rows it combines itself.
#include "check/programs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <numeric>
#include <random>
#include <vector>

#include "backends/cpu/thresholds.h"
#include "check/rows.h"
#include "lastbit/lastbit.h"

namespace lastbit::check {
namespace {

using enum DType;

constexpr i64 kMostElements = 40'000;
constexpr int kMostCost = 200;  // the others take too long on the scalar target
constexpr std::array<i64, 20> kExtents = {2,  3,  1,  4,  5,   7,   8,   16,   31,   32,
                                          33, 64, 65, 96, 129, 257, 512, 1030, 9001, 0};
constexpr std::array kOps = {Op::add,  Op::sub,   Op::mul,         Op::fma,     Op::neg,
                             Op::less, Op::where, Op::logical_xor, Op::minimum, Op::clamp,
                             Op::tanh, Op::atan2, Op::nextafter,   Op::floor,   Op::equal};

constexpr std::array<std::pair<std::string_view, Op>, 6> kReductions = {{{"sum", Op::add},
                                                                         {"sum", Op::add},
                                                                         {"max", Op::maximum},
                                                                         {"min", Op::minimum},
                                                                         {"prod", Op::mul},
                                                                         {"nanmax", Op::fmax}}};

class Choices {
 public:
  explicit Choices(std::span<const u8> bytes) : bytes_(bytes) {}

  int below(std::size_t count) {
    return at_ < bytes_.size() ? static_cast<int>(bytes_[at_++] % count) : 0;
  }
  bool one_in(int count) { return below(count) == count - 1; }
  auto among(const auto& options) { return options[below(std::size(options))]; }
  DType dtype() { return one_in(2) ? static_cast<DType>(below(kDTypeCount)) : float32; }

  Dims order(int rank) {
    Dims axes = Dims::filled(rank, 0);
    std::iota(axes.begin(), axes.end(), 0);
    for (int k = one_in(2) ? rank : 0; k > 1; --k) std::swap(axes[k - 1], axes[below(k)]);
    return axes;
  }

 private:
  std::span<const u8> bytes_;
  std::size_t at_ = 0;
};

void require(bool holds, const std::string& claim) {
  if (!holds) throw std::logic_error("expected that " + claim);
}

// The element at a row-major position in `shape`, to which the view broadcasts.
char* element(const View& view, const Dims& shape, i64 position) {
  i64 offset = 0;
  for (int k = 1; k <= view.rank(); ++k) {
    const i64 extent = shape[shape.size() - k];
    if (view.shape[view.rank() - k] != 1)
      offset += position % extent * view.strides[view.rank() - k];
    position /= extent;
  }
  return static_cast<char*>(view.data) + offset;
}

Tensor gathered(const View& view, const Dims& shape) {
  Tensor dense = Tensor::empty(shape, view.dtype);
  const int size = size_of(view.dtype);
  for (i64 k = 0, count = dense.size(); k < count; ++k)
    std::memcpy(static_cast<char*>(dense.data) + k * size, element(view, shape, k), size);
  return dense;
}

Tensor gathered(const View& view) { return gathered(view, view.shape); }

// But for the sign and payload of NaNs.
bool same_values(const View& a, const View& b) {
  if (a.dtype != b.dtype || a.shape != b.shape) return false;
  const auto canonical = [](const View& x) {
    if (!is_float(x.dtype)) return gathered(x);
    const Tensor wide = astype(gathered(x), float64);
    for (double& value : wide.values<double>()) value = std::isnan(value) ? NAN : value;
    return wide;
  };
  const Tensor first = canonical(a);
  return std::memcmp(first.data, canonical(b).data, a.size() * size_of(first.dtype)) == 0;
}

// So that small arrays take the routes of large ones.
void choose_thresholds(Choices& choose) {
  cpu::thresholds() = {};
  if (choose.one_in(3)) return;
  cpu::thresholds() = {.most_buffer_bytes = choose.among(std::array{4096, 512 << 10}),
                       .block_bytes = choose.among(std::array{1024, 4096}),
                       .dram_bytes = 1024,
                       .prefetched_bytes = choose.among(std::array{0, 1 << 20}),
                       .streamed_bytes = 256,
                       .line_bytes = choose.among(std::array{512, 8192}),
                       .tile_bytes = choose.among(std::array{1024, 32768}),
                       .long_line = choose.among(std::array{8, 128}),
                       .hoisted_bytes = choose.among(std::array{256, 512 << 10}),
                       .longest_row_bytes = choose.among(std::array{256, 1 << 20}),
                       .longest_row_across = choose.among(std::array{4, 4096}),
                       .nanoseconds_per_thread = choose.among(std::array{20.0, 6000.0})};
}

// Two equal copies of some buffers, each just large enough for the views that lie in it.
class Memory {
 public:
  enum Side : u8 { engine, reference };

  int add(Choices& choose, const Dims& shape, DType dtype, bool may_repeat) {
    const auto same =
        std::ranges::find(arrays_, shape, [](const Array& a) { return a.view.shape; });
    if (same != arrays_.end() && choose.one_in(4)) {
      arrays_.push_back(*same);
      return static_cast<int>(arrays_.size() - 1);
    }
    Array array{{}, sizes_.size(), 0};
    array.view.dtype = dtype;
    array.view.shape = array.view.strides = shape;
    const int size = size_of(dtype);
    Choices none({});  // which makes a row-major array
    Choices& layout = choose.one_in(3) ? none : choose;
    const Dims order = layout.order(shape.size());
    i64 pitch = size;
    i64 span = size;
    for (int k = shape.size(); k-- > 0;) {
      const auto axis = static_cast<int>(order[k]);
      const i64 step = layout.among(std::array{1, 1, 1, 1, 1, 1, -1, 2, -2, 3, may_repeat ? 0 : 1});
      const i64 reach = std::max<i64>(shape[axis] - 1, 0) * pitch * std::abs(step);
      array.view.strides[axis] = pitch * step;
      if (step < 0) array.offset += reach;
      span += reach;
      pitch += reach + layout.among(std::array{0, 0, 0, 0, 0, size, 8 * size, 1});
    }
    const int start = layout.among(std::array{0, 0, 0, size, 2 * size, 33 * size, 1});
    array.offset += start;
    if (!sizes_.empty() && choose.one_in(3)) array.buffer = choose.below(sizes_.size());
    sizes_.resize(std::max(sizes_.size(), array.buffer + 1));
    sizes_[array.buffer] = std::max(sizes_[array.buffer], start + span);
    arrays_.push_back(array);
    return static_cast<int>(arrays_.size() - 1);
  }

  // Bytes that make floats of either sign under 2, in any dtype and at any offset.
  void fill() {
    std::minstd_rand random;
    for (const i64 size : sizes_) {
      for (u8& byte : initial_.emplace_back(size)) {
        const u64 bits = random() >> 8;
        byte = bits % 61 == 0 ? 0 : 0x38 | (bits & 0x87);
      }
    }
    buffers_ = {initial_, initial_};
  }

  View view(int array, Side side) {
    View placed = arrays_[array].view;
    placed.data = buffers_[side][arrays_[array].buffer].data() + arrays_[array].offset;
    return placed;
  }
  bool agrees() const { return buffers_[engine] == buffers_[reference]; }
  bool is_untouched() const { return buffers_[engine] == initial_; }

 private:
  struct Array {
    View view;
    std::size_t buffer;
    i64 offset;
  };
  using Buffers = std::vector<std::vector<u8>>;

  std::vector<Array> arrays_;
  std::vector<i64> sizes_;
  Buffers initial_;
  std::array<Buffers, 2> buffers_;
};

class Case {
 public:
  explicit Case(std::span<const u8> bytes) : choose_(bytes) {
    set_num_threads(1 + choose_.below(3));
    choose_thresholds(choose_);
    for (int k = choose_.among(std::array{1, 2, 2, 2, 3, 3, 4, 0}); k > 0; --k) {
      const i64 extent = choose_.among(kExtents);
      const i64 so_far = std::accumulate(shape_.begin(), shape_.end(), i64{1},
                                         [](i64 a, i64 b) { return a * std::max<i64>(b, 1); });
      shape_.push_back(std::min(extent, kMostElements / so_far));
    }
    input_count_ = 1 + choose_.below(4);
    for (int k = 0; k < input_count_; ++k) {
      const Dims shape = k == 0 ? shape_ : broadcast_shape();
      memory_.add(choose_, shape, choose_.dtype(), true);
    }
    for (int& out : outs_) out = memory_.add(choose_, shape_, choose_.dtype(), false);
    memory_.fill();
  }

  Outcome run() {
    try {
      choose_.one_in(4) ? call_once() : call_fused();
    } catch (const TypeError&) {
      return refused();
    } catch (const ValueError& error) {
      const std::string message = error.what();
      const auto says = [&](const char* cause) { return message.find(cause) != std::string::npos; };
      require(says("overlap") || says("cannot hold") || says("broadcast"),
              "this is not refused: " + message);
      return refused();
    }
    if (has_nan_) return Outcome::has_nan;
    require(memory_.agrees(), "the arrays agree after\n" + steps_);
    require(results_agree_, "the results agree after\n" + steps_);
    return Outcome::agrees;
  }

 private:
  // A stand-in, and the reference's array for it.
  struct Value {
    Expr expr;
    Tensor array;
    bool is_input = false;  // or a part of one
  };

  Outcome refused() const {
    require(memory_.is_untouched(), "a refused call writes nothing");
    return Outcome::refused;
  }

  Dims broadcast_shape() {
    Dims shape;
    for (int k = choose_.one_in(4) ? choose_.below(shape_.size() + 1) : 0; k < shape_.size(); ++k)
      shape.push_back(choose_.one_in(5) ? 1 : shape_[k]);
    return shape;
  }

  Number number() { return choose_.one_in(2) ? Number(choose_.below(9)) : Number(0.3); }

  // The sign and payload of a NaN may vary, so a case in which they could show is not compared.
  Tensor noting_nan(const View& x, const Dims& shape) {
    Tensor dense = gathered(x, shape);
    if (is_float(x.dtype)) {
      const Tensor wide = astype(dense, float64);
      has_nan_ |=
          std::ranges::any_of(wide.values<double>(), [](double v) { return std::isnan(v); });
    }
    return dense;
  }

  Tensor computed(Op op, std::vector<Operand> operands, const Dims& shape) {
    const bool reads_signs = op == Op::copysign || op == Op::signbit;
    std::vector<Tensor> dense;
    for (Operand& operand : operands) {
      if (!operand.number)
        operand.view = dense.emplace_back(reads_signs ? noting_nan(operand.view, shape)
                                                      : gathered(operand.view, shape));
    }
    detail::Tensors library;
    call(op, operands, nullptr, library);
    return library.results[0];
  }

  void store(const View& x, const View& out) {
    const Tensor dense = astype(noting_nan(x, out.shape), out.dtype);
    const int size = size_of(out.dtype);
    for (i64 k = 0, count = dense.size(); k < count; ++k)
      std::memcpy(element(out, out.shape, k), static_cast<char*>(dense.data) + k * size, size);
  }

  void expect(const View& found, const View& wanted) {
    results_agree_ &= same_values(found, wanted);
  }

  void call_once() {
    const Op op = choose_.among(kOps);
    steps_ = operation(op).name;
    std::array<std::vector<Operand>, 2> operands;
    for (int k = 0; k < operation(op).arity; ++k) {
      const int input = choose_.below(input_count_);
      const std::optional given = k > 0 && choose_.one_in(5) ? number() : std::optional<Number>();
      for (const auto side : {Memory::engine, Memory::reference})
        operands[side].push_back(given ? Operand(*given) : Operand(memory_.view(input, side)));
    }
    const int target = choose_.one_in(3) ? 0 : outs_[0];
    const View out = memory_.view(target, Memory::engine);
    const View expected_out = memory_.view(target, Memory::reference);
    detail::Tensors library;
    if (choose_.one_in(5)) {
      copy(operands[Memory::engine][0], out);
      store(operands[Memory::reference][0].view, expected_out);
    } else if (choose_.one_in(3)) {
      call(op, operands[Memory::engine], nullptr, library);
      const Tensor& found = library.results[0];
      expect(found, computed(op, operands[Memory::reference], found.shape));
    } else {
      call(op, operands[Memory::engine], &out, library);
      store(computed(op, operands[Memory::reference], shape_), expected_out);
    }
  }

  void call_fused() {
    std::vector<View> inputs;
    for (int k = 0; k < input_count_; ++k) {
      const View& input = inputs.emplace_back(memory_.view(k, Memory::engine));
      values_.push_back({recording_.input(input.dtype, input.shape),
                         Tensor(memory_.view(k, Memory::reference), nullptr), true});
    }
    constexpr std::array kSteps = {&Case::apply,     &Case::apply,  &Case::apply,  &Case::apply,
                                   &Case::cast,      &Case::assign, &Case::assign, &Case::reduce,
                                   &Case::reduce,    &Case::scan,   &Case::slice,  &Case::slice,
                                   &Case::transpose, &Case::draw};
    for (int k = 1 + choose_.below(12); k > 0; --k) {
      try {
        (this->*choose_.among(kSteps))(operand());
      } catch (const std::invalid_argument&) {
        continue;  // shapes or dtypes that do not fit: the recording must go on unharmed
      }
    }

    std::vector<Expr> results;
    std::vector<Tensor> expected;
    std::array<View, 3> views;
    std::vector<const View*> outs;
    for (int k = 0, count = 1 + choose_.below(3); k < count; ++k) {
      const Value value = k == 0 ? values_.back() : operand();
      results.push_back(value.expr);
      expected.push_back(gathered(value.array));
      views[k] = memory_.view(outs_[k], Memory::engine);
      const bool fits = value.array.shape == shape_ &&
                        (is_float(views[k].dtype) || views[k].dtype == value.array.dtype);
      outs.push_back(fits && choose_.one_in(2) ? &views[k] : nullptr);
    }
    recording_.finish(results);
    steps_ = recording_.describe(inputs);
    detail::Tensors library;
    recording_.run(inputs, outs, library);
    for (std::size_t k = 0; k < outs.size(); ++k) {
      outs[k] != nullptr ? store(expected[k], memory_.view(outs_[k], Memory::reference))
                         : expect(library.results[k], expected[k]);
    }
  }

  Value operand() {
    return values_[choose_.one_in(4) ? 0 : values_.size() - 1 - choose_.below(values_.size())];
  }

  // 16-bit values are rounded after each step, as single calls round them.
  void add(const Expr& x, const Tensor& array) {
    require(x.dtype == array.dtype && x.shape() == array.shape, "the types agree");
    values_.push_back({is_half(x.dtype) ? recording_.cast(x, x.dtype) : x, array});
  }

  void apply(const Value& first) {
    const Operation& any = choose_.among(operations());
    const bool is_public = !any.internal && any.cost <= kMostCost;
    const Op op = is_public && choose_.one_in(3) ? any.op : choose_.among(kOps);
    std::vector<Term> terms{first.expr};
    std::vector<Operand> operands{first.array};
    while (std::ssize(terms) < operation(op).arity) {
      if (choose_.one_in(5)) {
        operands.emplace_back(std::get<Number>(terms.emplace_back(number())));
      } else {
        const Value other = operand();
        terms.emplace_back(other.expr);
        operands.emplace_back(other.array);
      }
    }
    const Expr result = recording_.apply(op, terms);
    if (result.shape().product() > kMostElements) return;
    add(result, computed(op, operands, result.shape()));
  }

  // Not from 16 bits to float32: a function of that, cast back, is looked up and rounds only once.
  void cast(const Value& x) {
    DType dtype = choose_.dtype();
    if (is_half(x.array.dtype) && dtype == float32) dtype = float64;
    const Expr result = recording_.cast(x.expr, dtype);
    add(result, astype(gathered(x.array), dtype));
  }

  void assign(const Value& x) {
    const Value target = choose_.one_in(2) ? values_[0] : operand();
    if (!target.is_input) return;
    recording_.assign("copy", target.expr, x.expr, true);
    store(x.array, target.array);
  }

  void reduce(const Value& x) {
    const auto& [name, combiner] = choose_.among(kReductions);
    // Rows of one axis, kept, are what later steps of the same kernel read.
    const bool is_usual = choose_.one_in(2);
    Dims axes;
    for (int k = 0; k < x.array.rank(); ++k) {
      if (is_usual ? k == usual_axis_ % x.array.rank() : choose_.one_in(2)) axes.push_back(k);
    }
    const Expr result = recording_.reduce(name, x.expr, {axes, is_usual || choose_.one_in(2)});
    Tensor totals = astype(reduced(combiner, gathered(x.array), axes), result.dtype);
    totals.shape = result.shape();
    totals.strides = row_major_strides(totals.shape, size_of(totals.dtype));
    add(result, totals);
  }

  void scan(const Value& x) {
    if (x.array.rank() == 0) return;
    const int axis = (choose_.one_in(4) ? choose_.below(4) : usual_axis_) % x.array.rank();
    const Op combiner = choose_.one_in(4) ? Op::mul : Op::add;
    const Expr result = combiner == Op::mul ? cumprod(x.expr, axis) : cumsum(x.expr, axis);
    add(result, astype(scanned(combiner, gathered(x.array), axis), result.dtype));
  }

  void slice(const Value& x) {
    Value part = x;
    std::vector<Index> indices;
    for (int k = 0; k < x.array.rank(); ++k) {
      const i64 extent = x.array.shape[k];
      const i64 step = choose_.among(std::array{1, 1, 1, -1, 2});
      const i64 dropped = extent > 1 && choose_.one_in(3) ? 1 : 0;
      const i64 first = dropped * choose_.below(2);
      const i64 count = extent - dropped;
      const i64 start = step > 0 ? first : std::max<i64>(first + count - 1, 0);
      const i64 stop = step > 0 ? first + count : first - 1 - extent;
      indices.emplace_back(Slice{start, stop, step});
      if (x.array.size() != 0)
        part.array.data = static_cast<char*>(part.array.data) + start * x.array.strides[k];
      part.array.shape[k] = step == 2 ? (count + 1) / 2 : count;
      part.array.strides[k] *= step;
    }
    part.expr = recording_.slice(x.expr, indices);
    require(part.expr.shape() == part.array.shape, "the slices agree");
    values_.push_back(part);
  }

  void transpose(const Value& x) {
    const Dims axes = choose_.order(x.array.rank());
    Value turned = x;
    turned.expr = recording_.transpose(x.expr, axes);
    for (int k = 0; k < axes.size(); ++k) {
      turned.array.shape[k] = x.array.shape[static_cast<int>(axes[k])];
      turned.array.strides[k] = x.array.strides[static_cast<int>(axes[k])];
    }
    values_.push_back(turned);
  }

  void draw(const Value& like) {
    const Random random{
        .seed = Number(values_.size()), .offset = u64(choose_.below(5)), .dtype = float32};
    const Expr result = uniform_like(like.expr, random);
    add(result, uniform_like(Tensor::empty(like.array.shape, float32), random));
  }

  Choices choose_;
  int usual_axis_ = choose_.below(12);
  Dims shape_;
  Memory memory_;
  int input_count_;
  std::array<int, 3> outs_{};
  Recording recording_{{}};
  std::vector<Value> values_;
  std::string steps_;
  bool has_nan_ = false;
  bool results_agree_ = true;
};

}  // namespace

Outcome run_case(std::span<const u8> bytes) {
  const Outcome outcome = Case(bytes).run();
  cpu::thresholds() = {};
  return outcome;
}

}  // namespace lastbit::check

extern "C" int LLVMFuzzerTestOneInput(const lastbit::u8* bytes, std::size_t count) {
  lastbit::check::run_case({bytes, count});
  return 0;
}
