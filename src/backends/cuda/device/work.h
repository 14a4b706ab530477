// One thread's packs: all are loaded, so that the loads overlap, and then each is computed and
// stored.
#pragma once

#include "backends/cuda/device/pack.h"
#include "backends/cuda/device/space.h"

namespace lastbit::cuda {

extern __shared__ Pack<u16, kVectorBytes / 2> shared_table[];

template <class Step>
LASTBIT_FN auto zero_unless(lanes::Flag is_needed, Step step) {
  return is_needed.v ? step() : decltype(step())();
}

template <class K>
struct Work : Space<K> {
  using typename Space<K>::Place;
  using Space<K>::arguments;
  using Operands = typename K::Operands;
  static constexpr int kWidth = K::kForm.width;
  static constexpr int kDepth = K::kForm.depth;
  static constexpr bool kPacksAdjoin = K::kForm.walk == Walk::inner_reduce;  // those of a thread

  template <class X>
  struct Registers {
    static constexpr bool kTransposed = X::kAccess == Access::transposed;
    using Vector = Pack<typename X::Word, kTransposed ? kDepth : kWidth>;

    LASTBIT_FN auto get(int pack, int k) const {
      if constexpr (kTransposed) return vectors[k].get(pack);
      return vectors[pack].get(X::kAccess == Access::repeated ? 0 : k);
    }

    Vector vectors[kTransposed ? kWidth : kDepth];
    float waiting;  // for its neighbour, to be narrowed with it
  };

  // What the generated body sees: element k of one pack.
  struct Element {
    template <class X>
    LASTBIT_FN auto read(X) const {
      if constexpr (X::kRole == Role::input) {
        return lane<typename X::Type>(work.template of<X>().get(pack, k));
      } else if constexpr (X::kAccess == Access::aligned) {
        // Spelling out the alignment lets the compiler share work on the high bits of an index.
        const auto first = reinterpret_cast<u64>(work.template address<X>(work.places[pack], 0));
        return lane<u64>(first / kWidth * kWidth | k);
      } else {
        return lane<u64>(reinterpret_cast<u64>(work.template address<X>(work.places[pack], k)));
      }
    }

    template <class X, class Lane>
    LASTBIT_FN void write(X, Lane value) const {
      const auto word = lanes::ieee::bit_cast<typename X::Word>(typename X::Stored(value.v));
      work.template of<X>().vectors[pack].set(k, word);
    }

    // One instruction rounds two neighbours to 16 bits and packs them, but drops a NaN's sign.
    template <class X>
    LASTBIT_FN void write_narrowed(X x, lanes::Scalar<float> value) const {
      using Half = typename X::Type;
      auto& its = work.template of<X>();
      if constexpr (kWidth == 1 || __CUDA_ARCH__ < 800) {
        write(x, lanes::narrow<Half>(value));
      } else if (k % 2 == 0) {
        its.waiting = value.v;
      } else {
        its.vectors[pack].cells[k / 2] = narrow_pair<Half>(its.waiting, value.v);
      }
    }

    template <class T>
    LASTBIT_FN auto number(T, int slot) const {
      // NVRTC tries to merge plain loads, in time that grows with the square of their count.
      const u64& word = work.arguments.numbers[slot];
      return lane<T>(lanes::UnsignedOf<T>(K::kForm.uploaded ? __ldg(&word) : word));
    }

    // The entry for x of the table whose address is number `slot`.
    template <class Half>
    LASTBIT_FN lanes::Scalar<Half> look_up(int slot, lanes::Scalar<Half> x) const {
      const u16 entry = u16(x.v);
      if (K::kForm.shared_table && slot == K::kFirstTable) {
        return reinterpret_cast<const Half*>(shared_table)[entry];
      }
      return Half(__ldg(reinterpret_cast<const u16*>(work.arguments.numbers[slot]) + entry));
    }

    template <class T>
    LASTBIT_FN static auto lane(lanes::UnsignedOf<T> word) {
      using Held = lanes::Held<T>;
      return Held::load(lanes::ieee::bit_cast<typename Held::Stored>(word));
    }

    Work& work;
    int pack;
    int k;
  };

  LASTBIT_FN explicit Work(const Space<K>& space) : Space<K>(space) {}

  template <class X>
  LASTBIT_FN Registers<X>& of() {
    return registers;
  }

  // Pack k lies at place_of(k). The whole warp calls this.
  template <class PlaceOf>
  LASTBIT_FN void locate(PlaceOf place_of) {
#pragma unroll
    for (int k = 0; k < kDepth; ++k) places[k] = place_of(k);
    // A shifted load may read past both ends of its pack, and must stay inside the row.
    constexpr int kMargin = Operands::template kShiftsUnder < kPacksAdjoin ? 16 : 4 > ? kWidth : 0;
    bool clear = true;
#pragma unroll
    for (const Place& place : places) clear &= place.is_whole(kMargin) | place.is_empty();
    // The warp takes one way together, or it would wait for memory twice.
    is_clear = (kWidth == 1 && !K::kForm.peeled) || (K::kForm.whole_packs && kMargin == 0) ||
               __all_sync(kWholeWarp, clear);
    if constexpr (K::kForm.walk == Walk::rows)
      is_full = __all_sync(kWholeWarp, places[kDepth - 1].is_whole());
  }

  // The inputs among those operands, for the packs from `begin` up to below `end`.
  template <class Some>
  LASTBIT_FN void load_inputs(Some, int begin = 0, int end = kDepth) {
    if (is_clear) {
      Some::template each<Role::input>([&](auto x) { load_whole(x, begin, end); });
    } else {
      Some::template each<Role::input>([&](auto x) { load_edge(x, begin, end); });
    }
  }

  // body(element, shared) for each element, with a Shared for each pack: what its first element
  // leaves for the others. It writes the outputs among `Some`. The inputs among `Streamed` are not
  // kept in registers, but loaded one pack ahead.
  template <class Shared, class Some, class Streamed, class Body>
  LASTBIT_FN void for_each_element(Some, Streamed streamed, Body body) {
    load_inputs(streamed, 0, 1);
#pragma unroll
    for (int pack = 0; pack < kDepth; ++pack) {
      if (pack + 1 < kDepth) load_inputs(streamed, pack + 1, pack + 2);
      if (places[pack].is_empty()) continue;
      Shared shared;
#pragma unroll
      for (int k = 0; k < kWidth; ++k) body(Element{*this, pack, k}, shared);
      Some::template each<Role::output>(
          [&]<class X>(X x) { store_pack(x, places[pack], of<X>().vectors[pack]); });
    }
  }

  // A Kernel of one phase.
  template <class PlaceOf>
  LASTBIT_FN void run(PlaceOf place_of) {
    locate(place_of);
    load_inputs(Operands{});
    for_each_element<typename K::Shared>(
        Operands{}, List<>{},
        [](Element element, typename K::Shared& shared) { K::body(element, shared); });
  }

  // Stores the elements that are inside the array, `skip` bytes further on.
  template <class X, class Vector>
  LASTBIT_FN void store_pack(X, const Place& place, const Vector& vector, i64 skip = 0) const {
    if (X::kAccess == Access::aligned && place.is_whole()) {
      return store(this->template address<X>(place, 0) + skip, vector);
    }
    if constexpr (X::kAccess == Access::shifted) {
      if (is_full)
        return store_shifted<typename X::Word>(this->template address<X>(place, 0), vector);
    }
#pragma unroll
    for (int k = 0; k < kWidth; ++k) {
      if (place.has(k)) store_element<X>(this->template address<X>(place, k) + skip, vector.get(k));
    }
  }

  template <class X>
  LASTBIT_FN static void store_element(char* address, typename X::Word word) {
    X::kAccess == Access::misaligned ? store_bytes(address, word) : store(address, word);
  }

  // Each pack is whole or empty.
  template <class X>
  LASTBIT_FN void load_whole(X, int begin, int end) {
    using Vector = typename Registers<X>::Vector;
    auto& vectors = of<X>().vectors;
    if constexpr (X::kAccess == Access::transposed) {
      if (places[0].is_empty()) return;
#pragma unroll
      for (int k = 0; k < kWidth; ++k) {
        vectors[k] = load<Vector>(this->template address<X>(places[0], k));
      }
    } else {
#pragma unroll
      for (int pack = begin; pack < end; ++pack) {
        const bool wanted = !places[pack].is_empty();
        const char* first = this->template address<X>(places[pack], 0);
        if constexpr (X::kAccess == Access::shifted && kPacksAdjoin) {
          vectors[pack] = load_from_vectors<typename X::Word>(first, wanted);
        } else if constexpr (X::kAccess == Access::shifted) {
          vectors[pack] = load_from_cells<typename X::Word>(first, wanted);
        } else if constexpr (X::kAccess == Access::aligned) {
          if (wanted) vectors[pack] = load<Vector>(first);
        } else {
          load_elements<X>(pack, [&](int) { return wanted; });
        }
      }
    }
  }

  template <class X>
  LASTBIT_FN void load_edge(X x, int begin, int end) {
    // Where an operand is transposed, every pack is whole or empty.
    if constexpr (X::kAccess == Access::transposed || X::kAccess == Access::repeated) {
      load_whole(x, begin, end);
    } else {
#pragma unroll
      for (int pack = begin; pack < end; ++pack) {
        load_elements<X>(pack, [&](int k) { return places[pack].has(k); });
      }
    }
  }

  template <class X, class Wanted>
  LASTBIT_FN void load_elements(int pack, Wanted wanted) {
    using Word = typename X::Word;
#pragma unroll
    for (int k = 0; k < (X::kAccess == Access::repeated ? 1 : kWidth); ++k) {
      const char* address = this->template address<X>(places[pack], k);
      Word word = 0;
      if (wanted(k)) {
        word = X::kAccess == Access::misaligned ? load_bytes<Word>(address) : load<Word>(address);
      }
      of<X>().vectors[pack].set(k, word);
    }
  }

  Place places[kDepth];
  bool is_clear;         // each pack of the warp is whole or empty
  bool is_full = false;  // or is whole
  typename Operands::template Slots<Registers> registers;
};

// visit(thread) for this thread's share of the grid. Most launches have a thread for each.
template <class K, class Visit>
LASTBIT_FN void for_each_thread(const Space<K>& space, Visit visit) {
  using Index = typename Space<K>::Index;
  Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x;
  if constexpr (K::kForm.shared_table || K::kForm.wide) {
    const Index step = Index(gridDim.x) * blockDim.x;
#pragma unroll 1
    for (; thread < Index(space.arguments.grid.threads); thread += step) visit(thread);
  } else {
    visit(thread);
  }
}

}  // namespace lastbit::cuda
