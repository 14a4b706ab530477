#include "backends/cuda/specialisation.h"

#include <algorithm>
#include <bit>

namespace lastbit::cuda {
namespace {

using Array = Layout::Array;

constexpr int kUnrollBudget = 1200;  // instructions that the copies of the body may add up to
constexpr int kAccessCost = 4;       // instructions for one element of one operand
constexpr int kHeldBytes = 256;      // of input, in a thread's registers
constexpr int kLongRow = 16;         // packs, from which the ragged ends of a row cost little
constexpr i64 kLongKeptRow = 2048;   // elements, from which registers are worth more than loads
constexpr i64 kSharedTableFrom = i64{1} << 22;  // elements that repay copying a table

// Whether the address and the strides of dimensions from `begin` on are multiples of `bytes`.
bool is_aligned(const Array& array, int begin, int bytes) {
  u64 bits = array.address() | array.chunk_stride;
  for (int dim = begin; dim < array.strides.size(); ++dim) bits |= array.strides[dim];
  return (bits & (bytes - 1)) == 0;
}

// The steps that choose a Specialisation, in the order in which they depend on each other.
class Choice {
 public:
  Choice(const Signature& signature, const Layout& layout, Machine machine)
      : layout_(layout), first_output_(layout.arrays[signature.input_count]) {
    form.walk = layout.walk;
    form.rank = static_cast<u8>(layout.rank());
    form.row_rank = static_cast<u8>(layout.row_rank);
    form.shared_table = machine.shared_bytes >= kTableBytes && repays_shared_table(signature);
    if (form.walk == Walk::rows) {
      choose_teams(signature, machine);
      return;
    }
    choose_packs(signature);
    if (!layout.reduces()) choose_rows();
  }

  AccessPattern pattern(const Array& array) const {
    const bool linear = is_linear(array);
    return {access(array, linear), linear, is_streamed(array)};
  }

  Form form;

 private:
  // A binade of bfloat16 is two cache lines of its table, so the cache serves that faster. An
  // expensive body needs more registers than a block of kTableBlock threads has.
  bool repays_shared_table(const Signature& signature) const {
    return !signature.tables.empty() && signature.tables[0].dtype == DType::float16 &&
           form.walk == Walk::packs && signature.cost < kExpensive &&
           layout_.count(0, layout_.rank()) >= kSharedTableFrom;
  }

  // Enough packs to cover the memory's latency, and to spread a thread's set-up over.
  int depth_for(int cost, int width, int loaded_bytes) const {
    if (form.walk == Walk::tiles) return std::clamp(width, 4, 8);
    // There a thread's packs are neighbours, so that its stores would each fill half a sector.
    if (form.walk == Walk::inner_reduce && layout_.has(Role::output)) return 1;
    if (loaded_bytes < kVectorBytes) return cost < kExpensive ? 4 : 2;
    if (cost >= kExpensive && loaded_bytes > 2 * kVectorBytes) return 1;
    if (layout_.reduces() || cost >= kExpensive) return loaded_bytes > kVectorBytes ? 2 : 4;
    return cost <= kCheap && form.rank == 1 ? 1 : 2;
  }

  // Vectors of the widest elements, as far as registers and the time to compile allow.
  void choose_packs(const Signature& signature) {
    int widest = 1;
    int loaded = 0;
    for (const Array& array : layout_.arrays) {
      const bool is_input = array.role == Role::input;
      if (array.role == Role::index || (is_input && array.strides[0] == 0)) continue;
      if (is_input) loaded += array.size();
      if (array.role != Role::total || loaded == 0) widest = std::max(widest, array.size());
    }
    int width = std::min(kVectorBytes / widest, layout_.reduces() ? 8 : kVectorBytes);
    // Draws come four to a Philox block, which the elements of one pack share.
    if (layout_.has(Role::index)) width = std::max(width, 4);
    int depth = depth_for(signature.cost, width, loaded * width);
    // Where memory can wait, one long pack's blocks share their keys and their set-up.
    if (layout_.has(Role::index) && form.walk == Walk::packs && signature.cost >= kExpensive) {
      width = std::min(2 * kVectorBytes / widest, kVectorBytes);
      depth = 1;
    }
    // Stores with gaps coalesce best from neighbouring threads.
    if (form.walk == Walk::packs && !has_dense_packs(first_output_, width)) {
      depth = std::min(depth * width, 8);
      width = 1;
    }
    const int cost = signature.cost + kAccessCost * static_cast<int>(layout_.arrays.size());
    const int held = form.shared_table ? kHeldBytes / 2 : kHeldBytes;
    const int most = std::max(std::min(kUnrollBudget / cost, held / std::max(loaded, 1)), 1);
    while (width * depth > most) {
      const int least_depth = form.walk == Walk::tiles ? width / 2 : 1;
      (depth > std::max(least_depth, 1) ? depth : width) /= 2;
    }
    form.width = static_cast<u8>(width);
    form.depth = static_cast<u8>(depth);
    if (signature.cost >= kExpensive && widest <= int{sizeof(float)})
      form.occupancy = occupancy_for(loaded);
  }

  // Expensive functions wait on their tables and on their own chains of operations, and their rare
  // paths hoard registers. Six blocks leave a thread 40 of those, and four leave it 64.
  u8 occupancy_for(int loaded) const {
    const bool is_unary = loaded == sizeof(float) && layout_.arrays.size() == 2;
    if (is_unary && form.rank == 1 && form.depth > 1) return 6;
    const auto sums = std::ranges::count(layout_.arrays, Role::total, &Array::role);
    const i64 levels = form.walk == Walk::outer_reduce ? sums * kCounterLevels : 0;
    const i64 held = form.width * (i64{form.depth} * loaded / 4 + levels);  // in registers
    return layout_.reduces() && held <= 48 ? 4 : 0;
  }

  // All rows share it, as they do a norm's weights, so the cache has it.
  bool is_streamed(const Array& array) const {
    return form.walk == Walk::rows && array.role == Role::input && array.strides[0] != 0 &&
           layout_.count(0, form.row_rank) >= kLongKeptRow && form.rank > form.row_rank &&
           std::all_of(array.strides.begin() + form.row_rank, array.strides.end(),
                       [](i64 stride) { return stride == 0; });
  }

  bool is_kept(const Array& array) const {
    return array.role != Role::index && array.role != Role::total && array.strides[0] != 0 &&
           !is_streamed(array);
  }

  // The most of one element's values that are in registers at once.
  struct Kept {
    int count = 0;
    int bytes = 0;
  };
  Kept most_kept(const Signature& signature) const {
    Kept most;
    for (const Signature::Life& newest : signature.lives) {
      Kept now;
      for (const auto& [place, size, first, last] : signature.lives) {
        if (newest.first < first || last < newest.first) continue;
        if (place.kind == Place::Kind::element || is_kept(layout_.arrays[place.index]))
          now = {now.count + 1, now.bytes + size};
      }
      most = {std::max(most.count, now.count), std::max(most.bytes, now.bytes)};
    }
    return most;
  }

  // The widest packs of up to 16 bytes, or as wide as are aligned in every row.
  int width_for_rows(i64 terms) const {
    int widest = 1;
    for (const Array& array : layout_.arrays)
      widest = std::max(widest, is_kept(array) ? array.size() : 1);
    const int least = layout_.has(Role::index) ? 4 : 2;  // draws come four to a Philox block
    int width = std::clamp(kVectorBytes / widest, least, 8);
    if (terms >= kLongKeptRow) return width;
    for (const Array& array : layout_.arrays) {
      while (width > least && is_kept(array) && array.strides[0] == array.size() &&
             !is_aligned(array, form.row_rank, width * array.size())) {
        width /= 2;
      }
    }
    return width;
  }

  // A thread holds 16 elements, or 32 if those fit its registers or the row is too long otherwise.
  void choose_teams(const Signature& signature, Machine machine) {
    constexpr i64 kBlockThreads = i64{kMostTeams} * kWarp;
    const i64 terms = layout_.count(0, form.row_rank);
    const bool reduces = signature.reductions != 0;
    const int width = width_for_rows(terms);
    const Kept kept = most_kept(signature);
    const bool only_reads = !layout_.has(Role::output);
    form.interleaved = layout_.rows_lie_across &&
                       layout_.count(form.row_rank, form.rank) >= kWarp &&
                       (!reduces || terms <= kMostHeld);
    const bool needs_most =
        form.interleaved ||
        (reduces && terms > kBlockThreads * machine.largest_cluster * kMostHeld / 2);
    const bool is_expensive = signature.cost >= 2 * kExpensive;
    // A short row's stores want a wide team. A scan needs registers, but more so to fit one block.
    const bool wants_most = signature.carry_words == 0
                                ? terms > (only_reads ? 64 : kBlockThreads)
                                : terms > kBlockThreads * (width < 8 ? 16 : 1);
    const bool has_room =
        kept.count <= 1 && kept.bytes <= 4 && !is_expensive && width >= 4 && wants_most;
    i64 held = !reduces && is_expensive ? 8 : needs_most || has_room ? kMostHeld : kMostHeld / 2;
    held = std::clamp<i64>(static_cast<i64>(std::bit_ceil<u64>(terms)), width, held);
    form.width = static_cast<u8>(width);
    form.depth = static_cast<u8>(held / width);
    form.whole_packs = terms % width == 0;
    form.warp_teams = !form.interleaved && terms > held * kWarp / 2;
    const i64 blocks = (terms + kBlockThreads * held - 1) / (kBlockThreads * held);
    if (reduces) form.cluster = static_cast<u8>(std::bit_ceil<u64>(blocks));
    // Three blocks leave a thread 40 registers, and two leave it 64.
    const i64 bytes = held * kept.bytes;
    form.occupancy = only_reads && kept.bytes == 2 ? 3 : bytes <= 128 ? 2 : 1;
  }

  bool has_dense_packs(const Array& array, int width) const {
    const i64 length = layout_.extents[0];
    if (array.strides[0] != array.size()) return false;
    return length >= i64{kLongRow} * width || is_linear(array, layout_.rank()) ||
           (length % width == 0 && is_aligned(array, 1, width * array.size()));
  }

  // Packs run across the ends of short ragged rows, as if the array were one row.
  void choose_rows() {
    const i64 length = layout_.extents[0];
    if (form.walk == Walk::packs && length < i64{kLongRow} * form.width &&
        length % form.width != 0) {
      form.row_rank = form.rank;
    }
    const Array& first = first_output_;
    form.peeled = is_linear(first) && first.strides[0] == first.size() &&
                  is_aligned(first, 0, first.size()) &&
                  !is_aligned(first, form.row_rank, form.width * first.size());
  }

  static bool follows(const Array& array, int dim, i64 inner) {
    return array.strides[dim] == __int128_t{array.strides[0]} * inner;
  }

  bool is_linear(const Array& array, int rank) const {
    for (int dim = 1; dim < rank; ++dim) {
      if (!follows(array, dim, layout_.count(0, dim))) return false;
    }
    return true;
  }
  bool is_linear(const Array& array) const { return is_linear(array, form.row_rank); }

  // Whether every pack starts at a multiple of its own size.
  bool has_aligned_packs(const Array& array, bool linear) const {
    if (!form.peeled)
      return is_aligned(array, linear ? form.row_rank : 1, form.width * array.size());
    const auto apart = [&](u64 own, u64 first) {
      return own / array.size() - first / first_output_.size();
    };
    u64 bits = apart(array.address(), first_output_.address());
    for (int dim = form.row_rank; dim < layout_.rank(); ++dim) {
      bits |= apart(array.strides[dim], first_output_.strides[dim]);
    }
    return bits % form.width == 0;
  }

  bool has_transposed_packs(const Array& array) const {
    const int bytes = form.depth * array.size();
    return form.walk == Walk::tiles && array.role == Role::input && !form.peeled &&
           array.strides[1] == array.size() && layout_.extents[0] % form.width == 0 &&
           layout_.extents[1] % form.depth == 0 && array.strides[0] % bytes == 0 &&
           is_aligned(array, 2, bytes);
  }

  Access access(const Array& array, bool linear) const {
    if (!is_aligned(array, 0, array.size())) return Access::misaligned;
    if (!linear && (form.peeled || layout_.extents[0] % form.width != 0)) return Access::scattered;
    const bool is_read = array.role == Role::input || array.role == Role::index;
    if (array.strides[0] == 0 && is_read) return Access::repeated;
    if (array.strides[0] != array.size()) {
      return has_transposed_packs(array) ? Access::transposed : Access::strided;
    }
    if (has_aligned_packs(array, linear)) return Access::aligned;
    if (array.role == Role::index) return Access::shifted;
    const bool is_vector = form.width * array.size() == kVectorBytes;
    const bool is_long = layout_.count(0, form.row_rank) >= i64{kLongRow} * form.width;
    // A shifted store needs a whole warp side by side.
    const bool is_stored_by_warps =
        form.walk == Walk::rows && !form.interleaved &&
        layout_.count(0, form.row_rank) >= i64{kWarp} * form.width * form.depth;
    return (array.role == Role::input || is_stored_by_warps) && linear && is_vector && is_long
               ? Access::shifted
               : Access::strided;
  }

  const Layout& layout_;
  const Array& first_output_;
};

}  // namespace

Specialisation choose_specialisation(const Signature& signature, const Layout& layout,
                                     Machine machine) {
  const Choice choice(signature, layout, machine);
  Specialisation specialisation{choice.form, {}};
  specialisation.patterns.reserve(layout.arrays.size());
  for (const Array& array : layout.arrays) specialisation.patterns.push_back(choice.pattern(array));
  return specialisation;
}

}  // namespace lastbit::cuda
