// A fused function as data: what was done to stand-ins for its arrays. A Recording knows dtypes
// and shapes but no memory, so it can be differentiated, stored, and run on any arrays like those.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "lastbit/library.h"
#include "lastbit/number.h"
#include "lastbit/operation.h"
#include "lastbit/view.h"

namespace lastbit {

inline constexpr int kMaxOperations = 100'000;
// Inputs, and likewise results. It leaves room for derivatives: a backward pass takes the inputs
// and a cotangent for each result.
inline constexpr int kMaxArrays = 40'000;

class Recording;
struct Graph;
struct Window;

// How strongly a value's dtype counts in promotion.
enum class Strength : u8 { number, weak, array };

// A stand-in. Like an iterator, it is valid while its Recording lives.
struct Expr {
  Recording* recording = nullptr;
  u32 node = 0;
  DType dtype = DType::float32;
  Strength strength = Strength::array;

  Dims shape() const;
};

using Term = std::variant<Expr, Number>;

// One entry of a basic index, with Python's meaning.
struct Slice {
  std::optional<i64> start = {};
  std::optional<i64> stop = {};
  i64 step = 1;
};
struct NewAxis {};
struct Ellipsis {};
using Index = std::variant<i64, Slice, NewAxis, Ellipsis>;

struct ArrayType {  // NOLINT(bugprone-exception-escape): a copy of Dims cannot pass their limit
  DType dtype;
  Dims shape;
  bool weak = false;  // of a result: it came from weak inputs and numbers alone
};

// One array on the way to a Recording's results. Arrays are numbered: the inputs, then the stages.
struct Stage {  // NOLINT(bugprone-exception-escape): a copy of Dims cannot pass their limit
  enum class Action : u8 {
    compute,  // `steps`, which are elementwise, on the operands
    reduce,   // of the operand, over the axes where the window's shape differs from its own
    scan,     // of the operand, along the axis where the window's step is not 0, in that direction
    view,     // the window of the operand
    embed,    // the second operand, or zeros, with the first in the window
    reshape,
    // At the positions in the second operand, along the axis where the window's step is not 0. That
    // is negative if negative positions count from the end.
    gather,
    scatter,
  };
  Action action = Action::compute;
  std::vector<int> operands;
  ArrayType type = {};
  std::unique_ptr<Recording> steps;
  Op combiner{};
  // For each of its axes the extent, the axis of the whole (-1 for a new one) and the step; and for
  // each axis of the whole, the start.
  std::vector<Dims> window;
};

struct Stages {
  std::vector<Stage> stages;
  std::vector<int> results;
};

// Results whose derivatives involve the same inputs. All three lists ascend.
struct Dependence {
  std::vector<int> results;
  std::vector<int> sources;  // the tracked inputs that their gradients reach
  std::vector<int> reads;    // the inputs whose values those gradients need
};

// A function whose results each read the others from further inputs, one for each result.
struct Links {
  std::unique_ptr<Recording> recording;
  std::vector<int> order;  // of the results, in which each comes after those that it reads
};

// A bit for each argument whose value the derivative by that argument needs.
u32 partial_reads(Op op, int argument);

enum class Distribution : u8 { uniform, normal, bernoulli };

// Which draws an array gets. Element i in row-major order depends only on the seed, the sequence
// and offset + i.
struct Random {
  std::optional<Term> seed = {};  // under 2^64, or a 0-d stand-in; a fresh one if not given
  u64 sequence = 0;
  u64 offset = 0;
  std::optional<DType> dtype = {};
  // For a shard: the row-major strides of the whole array, in elements. Its corner adds to
  // `offset`.
  std::optional<Dims> strides = {};
  bool is_fresh = false;  // the seed is no user's, but came from an array library's generator
};

struct ReduceOptions {  // NOLINT(bugprone-exception-escape): a copy of Dims cannot pass their limit
  std::optional<Dims> axes = {};  // all, if not given
  bool keepdims = false;
  std::optional<DType> dtype = {};  // of the result
  double correction = 0;            // var and std divide by the count less this
};
using SumOptions = ReduceOptions;

class Recording {
 public:
  explicit Recording(Promotion promotion);
  Recording(const Recording&) = delete;
  Recording& operator=(const Recording&) = delete;
  ~Recording();

  // For when the first array, and so the library, turns up after recording began.
  void set_promotion(Promotion promotion);

  // So far, of the kMaxOperations that it may have.
  int operation_count() const;

  // The next of the arrays that `run` will be given.
  Expr input(DType dtype, const Dims& shape, bool weak = false);
  // A float64 number that can be differentiated by. Other numbers are simply Terms.
  Expr number(Number value);
  // uint64: offset plus the sum of each index times its stride.
  Expr index(const Dims& shape, const Dims& strides, u64 offset);

  Expr apply(Op op, std::span<const Term> arguments);
  Expr cast(const Term& x, DType dtype);
  Expr broadcast(Expr x, const Dims& shape);
  // One of the functions of lastbit/reductions.h, by its Python name.
  Expr reduce(std::string_view function, Expr x, const ReduceOptions& options);
  Expr slice(Expr x, std::span<const Index> indices);
  Expr transpose(Expr x, const Dims& axes);
  // One extent may be -1. `run` refuses a write through it unless strides can give that shape.
  Expr reshape(Expr x, const Dims& shape);
  // A copy, which lies in row-major order.
  Expr contiguous(Expr x);
  Expr concat(std::span<const Expr> parts, i64 axis);
  // The indices have x's rank, and the other axes broadcast. A negative one counts from the end if
  // `wraps`. One out of range is an IndexError of `run` on the CPU, and gives NaN or 0 on a GPU.
  Expr take_along_axis(Expr x, Expr indices, i64 axis, bool wraps = true);
  // The same, but the indices' axes take the place of that one.
  Expr take(Expr x, Expr indices, i64 axis, bool wraps = true);

  // Draws in the shape and dimension order of `like`. Only Bernoulli's read p.
  Expr draw(std::string_view function, Distribution distribution, Expr like, const Term& p,
            const Random& random);
  // With draws, running on each part of an array does not give the parts of the result.
  bool has_draws() const;
  // Whether a fresh seed is among its numbers, so that another run would wrongly repeat the draws.
  bool holds_fresh_seed() const;
  // Refuses draws with a fresh seed that were recorded after `since`.
  void require_seeds(std::string_view function, Expr since);

  // An in-place step, returning what `target` stands for afterwards. An input, or a slice of one,
  // is written through. `any_cast` lets floats become integers, as in copy and fill_.
  Expr assign(std::string_view function, Expr target, const Term& value, bool any_cast);
  // Which input x is, if it is a whole one.
  std::optional<int> input_slot(Expr x) const;
  // Whether the recorded steps write to that input.
  bool writes(int slot) const;

  // Gradients. Differentiate by `watch(x)`, after using that in x's place: other uses of x then
  // count as constants.
  Expr watch(const Term& x);
  Expr stop_gradient(Expr x);
  // A gradient per watched value, in its shape and dtype. Cotangents broadcast to their outputs.
  std::vector<Expr> vjp(std::span<const Expr> outputs, std::span<const Term> cotangents,
                        std::span<const Expr> watched);
  // A tangent per output, in its shape and dtype.
  std::vector<Expr> jvp(std::span<const Expr> outputs, std::span<const Expr> watched,
                        std::span<const Term> tangents);
  // The derivative at each element of the output. Refuses a reduction or a scan on the way.
  Expr derivative(Expr output, Expr watched);

  // Ends the recording. What follows does not change it, and is safe from many threads.
  void finish(std::span<const Expr> results);

  std::vector<ArrayType> input_types() const;
  std::vector<ArrayType> result_types() const;

  // `outs` is empty, or has an entry per result: null where the library is to allocate it.
  void run(std::span<const View> inputs, std::span<const View* const> outs, Library& library) const;
  // Compiles the kernels that `run` would need for arrays like these. No memory is read.
  void precompile(std::span<const View> inputs, std::span<const View* const> outs,
                  Library& library) const;
  // In bytes, of each result that `run` would have the library allocate. No memory is read.
  std::vector<Dims> result_strides(std::span<const View> inputs,
                                   std::span<const View* const> outs) const;

  // The same steps, numbers and seeds, recorded again on stand-ins of the same shapes and dtypes.
  std::vector<Expr> replay(Recording& into, std::span<const Expr> inputs) const;

  // The same function with no in-place step: what each written input would hold is a further
  // result. Refuses one that slices an input it writes to.
  std::unique_ptr<Recording> without_writes() const;
  // For the block of this shape at `corner` of `whole`, to which all arrays broadcast. Draws are
  // those of the block's elements. Refuses steps that are not elementwise.
  std::unique_ptr<Recording> part(const Dims& whole, const Dims& shape, const Dims& corner) const;
  // For `count` calls at once, all with the same draws. Each input and result gains a first axis of
  // that extent, and after it axes of extent 1 up to a common rank.
  std::unique_ptr<Recording> batched(i64 count) const;
  // Leaves out the results that no gradient leads from to a `tracked` input. Refuses writes.
  std::vector<Dependence> dependencies(std::span<const int> tracked) const;
  // Before `finish`. Its results are `values` and then what each written input will hold. It is
  // empty if none of those is computed from another.
  Links links(std::span<const Expr> values) const;
  // For a library that reduces, scans and slices its arrays itself, block by block.
  Stages stages() const;

  // The Programs that `run` would execute on these inputs, and their CUDA source.
  std::string describe(std::span<const View> inputs) const;
  std::string cuda_source(std::span<const View> inputs) const;

  // A finished Recording as text that every later version reads: see docs/stored-programs.md.
  // Damaged or unknown input is a ValueError.
  std::string serialise() const;
  static std::unique_ptr<Recording> deserialise(std::string_view bytes);

 private:
  friend struct Expr;
  friend void reduce(std::string_view, const View&, const ReduceOptions&, Library&);
  // Refuses a finished recording, and stand-ins of another.
  Graph& open(std::span<const Expr> used = {});
  Graph& open(const Expr& used) { return open({&used, 1}); }
  std::unique_ptr<Recording> duplicate() const;
  Expr shaped(u32 node, DType dtype, Strength strength);
  Expr part_of(Expr x, const Window& window);
  Expr shared_with(Expr x, u32 node);

  std::unique_ptr<Graph> graph_;
};

}  // namespace lastbit
