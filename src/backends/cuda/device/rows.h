// The walk of kernels that sweep a row several times, or scan it. The row stays in registers.
//
// A team of up to 32 threads holds a chunk: an aligned run of the row, and so a subtree of its
// tree. Pack k of a thread is number k * team size + its place in the team, so that loads coalesce.
// The teams of a row reduce through shared memory, as one block or one cluster of blocks. A scan
// passes its carries through global memory instead, and so takes rows of any length.
#pragma once

#include "backends/cuda/device/tree.h"

namespace lastbit::cuda {

// A place for each team of a row.
template <int kReduction, class T, int kTeams>
LASTBIT_FN T* team_totals() {
  __shared__ T totals[kTeams];
  return totals;
}

template <class K>
struct Rows : Work<K> {
  using typename Space<K>::Index;
  using Space<K>::arguments;
  using Work<K>::places;
  static constexpr int kWidth = K::kForm.width;
  static constexpr int kDepth = K::kForm.depth;
  static constexpr int kCluster = K::kForm.cluster;
  static constexpr bool kInterleaved = K::kForm.interleaved;

  // A value for each of the thread's elements.
  template <class T>
  struct Elements {
    template <class E>
    LASTBIT_FN auto& operator[](const E& element) {
      return at[element.pack][element.k];
    }
    typename lanes::Held<T>::Lane at[kDepth][kWidth] = {};
  };

  // A reduction on its way.
  template <int kReduction, class Combiner, class T>
  struct Terms {
    LASTBIT_FN Terms() {
#pragma unroll
      for (auto& each : of_pack) each = nothing<Combiner, T>();
    }
    template <class E>
    LASTBIT_FN void add(const E& element, lanes::Scalar<T> term) {
      waiting[element.k] =
          element.work.places[element.pack].has(element.k) ? term : nothing<Combiner, T>();
      if (element.k == kWidth - 1)
        of_pack[element.pack] = in_pairs<Combiner, kWidth>([&](int k) { return waiting[k]; });
    }
    lanes::Scalar<T> waiting[kWidth];
    lanes::Scalar<T> of_pack[kDepth];
    lanes::Scalar<T> total;
  };

  LASTBIT_FN explicit Rows(const Space<K>& space) : Work<K>(space) {
    const u32 bits = kInterleaved ? 0 : u32(arguments.grid.lane_bits);
    const Index thread = Index(blockIdx.x) * blockDim.x + threadIdx.x;
    team_size = 1U << bits;
    member = threadIdx.x & (team_size - 1);
    team = thread >> bits;
    chunks = u32(arguments.grid.steps);
    const Index major = quotient(team, arguments.grid.across);
    const Index minor = team - major * Index(arguments.grid.across.value);
    row = kInterleaved ? minor : major;
    chunk = u32(kInterleaved ? major : minor);
    this->locate(
        [&](int k) { return space.place(row, ((Index(chunk) * kDepth + k) << bits) + member); });
    // No block may write to another's shared memory before that one has started.
    if constexpr (kCluster > 1) asm volatile("barrier.cluster.arrive.relaxed;" ::: "memory");
  }

  // What a row's phase has in place of an element: it gives numbers and tables.
  LASTBIT_FN auto any_element() { return typename Work<K>::Element{*this, 0, 0}; }

  template <class X>
  LASTBIT_FN auto read_row(X) const {
    using Word = typename X::Word;
    Word word = 0;
    if (row < Index(arguments.grid.rows)) {
      const char* address = this->template address<X>({row, 0, 0}, 0);
      word = X::kAccess == Access::misaligned ? load_bytes<Word>(address) : load<Word>(address);
    }
    return Work<K>::Element::template lane<typename X::Type>(word);
  }

  template <class X, class Lane>
  LASTBIT_FN void write_row(X, Lane value) const {
    if (member != 0 || chunk != 0 || row >= Index(arguments.grid.rows)) return;
    Work<K>::template store_element<X>(
        this->template address<X>({row, 0, 0}, 0),
        lanes::ieee::bit_cast<typename X::Word>(typename X::Stored(value.v)));
  }

  // The three steps of a sweep's reductions: `post` each, `wait` once, and take each `total`.
  template <int kReduction, class Combiner, class T>
  LASTBIT_FN void post(Terms<kReduction, Combiner, T>& terms) const {
    const auto of_pack = [&](int k) { return terms.of_pack[k]; };
    if constexpr (Combiner::kRounds) {
      across_team<Combiner>(terms.of_pack);
      terms.total = in_pairs<Combiner, kDepth>(of_pack);
    } else {
      lanes::Scalar<T> own[] = {in_pairs<Combiner, kDepth>(of_pack)};
      across_team<Combiner>(own);
      terms.total = own[0];
    }
    T* place = team_totals<kReduction, T, kCluster * kMostTeams>() + chunk;
    if constexpr (kCluster > 1) {
      if constexpr (kReduction == 0) asm volatile("barrier.cluster.wait;" ::: "memory");
      asm("mapa.u64 %0, %0, %1;" : "+l"(place) : "r"(member % kCluster));
    }
    if (chunks > 1 && member < kCluster) *place = terms.total.v;
  }

  LASTBIT_FN void wait() const {
    if constexpr (kCluster > 1) {
      asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
    } else if (chunks > 1) {
      __syncthreads();
    }
  }

  template <int kReduction, class Combiner, class T>
  LASTBIT_FN lanes::Scalar<T> total(const Terms<kReduction, Combiner, T>& terms) const {
    if (chunks == 1) return terms.total;
    constexpr int kEach = (kCluster * kMostTeams + kWarp - 1) / kWarp;
    const T* const totals = team_totals<kReduction, T, kCluster * kMostTeams>();
    lanes::Scalar<T> own[] = {in_pairs<Combiner, kEach>([&](int k) -> lanes::Scalar<T> {
      return member * kEach + k < chunks ? totals[member * kEach + k] : nothing<Combiner, T>();
    })};
    across_team<Combiner>(own);
    return own[0];
  }

  // In place. `kFirstWord` tells this scan's carries from those of the kernel's others.
  template <class Combiner, int kFirstWord, class T>
  LASTBIT_FN void scan(Elements<T>& values) const {
    auto& x = values.at;
    const auto carry_into = [&](int pack, lanes::Scalar<T> carry) {
#pragma unroll
      for (auto& each : x[pack]) each = Combiner::apply(carry, each);
    };
    const u32 lane = threadIdx.x % kWarp;
#pragma unroll
    for (int pack = 0; pack < kDepth; ++pack) {
#pragma unroll
      for (int span = 1; span < kWidth; span *= 2) {
#pragma unroll
        for (int k = 0; k < kWidth; ++k) {
          if ((k & span) != 0) x[pack][k] = Combiner::apply(x[pack][(k & -span) - 1], x[pack][k]);
        }
      }
    }
#pragma unroll
    for (u32 span = 1; span < (kInterleaved ? 1 : kWarp); span *= 2) {
      if (span >= team_size) break;
#pragma unroll
      for (int pack = 0; pack < kDepth; ++pack) {
        const auto carry = from_lane(x[pack][kWidth - 1], (lane & ~(2 * span - 1)) + span - 1);
        if ((lane & span) != 0) carry_into(pack, carry);
      }
    }
    const auto last_of = [&](int pack) {
      return kInterleaved ? x[pack][kWidth - 1]
                          : from_lane(x[pack][kWidth - 1], lane | (team_size - 1));
    };
#pragma unroll
    for (int span = 1; span < kDepth; span *= 2) {
#pragma unroll
      for (int pack = 0; pack < kDepth; ++pack) {
        if ((pack & span) != 0) carry_into(pack, last_of((pack & -span) - 1));
      }
    }

    // Chunk c publishes the total of the 2^j chunks that end with it, for the greatest 2^j that
    // divides c + 1. For each bit j of its number it takes such a total of earlier ones. It waits
    // only for threads of lower numbers, which a GPU starts first.
    if (chunks == 1 || chunk >= chunks || row >= Index(arguments.grid.rows)) return;
    const auto earlier = [&](u32 level) {
      const Index back = (chunk & ((1U << level) - 1)) + 1;
      return await<T>(kFirstWord, team - back * (kInterleaved ? Index(arguments.grid.rows) : 1));
    };
    const auto carry_in = [&](u32 levels) {
      lanes::Scalar<T> fetched = T{};
      if (!kInterleaved && (levels >> lane & 1) != 0) fetched = earlier(lane);
      for (; levels != 0; levels &= levels - 1) {
        const u32 level = __ffs(levels) - 1;
        const auto carry = kInterleaved ? earlier(level) : from_lane(fetched, level);
#pragma unroll
        for (int pack = 0; pack < kDepth; ++pack) carry_into(pack, carry);
      }
    };
    carry_in(chunk & ~(chunk + 1));
    if (member == team_size - 1) publish(kFirstWord, x[kDepth - 1][kWidth - 1]);
    carry_in(chunk & (chunk + 1));
  }

  Index row;
  Index team;  // among all
  u32 chunk;
  u32 chunks;
  u32 team_size;
  u32 member;

 private:
  template <class T>
  LASTBIT_FN static lanes::Scalar<T> from_lane(lanes::Scalar<T> x, u32 lane) {
    return T(__shfl_sync(kWholeWarp, x.v, lane));
  }

  // Every member gets the result.
  template <class Combiner, class T, int kCount>
  LASTBIT_FN void across_team(lanes::Scalar<T> (&values)[kCount]) const {
    if constexpr (!kInterleaved) across_lanes<Combiner>(values, 1, team_size);
  }

  // A word has 32 bits of a carry, and a bit that says it is there, so it needs no fence. The host
  // zeroes them all.
  LASTBIT_FN volatile u64* carry_word(int word, Index of_team) const {
    const u64 teams = arguments.grid.rows * chunks;
    return reinterpret_cast<u64*>(arguments.numbers[K::kCarries]) + word * teams + of_team;
  }
  template <class T>
  LASTBIT_FN void publish(int first_word, lanes::Scalar<T> carry) const {
    const u64 bits = lanes::as<lanes::UnsignedOf<T>>(carry).v;
#pragma unroll
    for (int k = 0; k < int{sizeof(T)} / 4; ++k)
      *carry_word(first_word + k, team) = u64{1} << 32 | u32(bits >> 32 * k);
  }
  template <class T>
  LASTBIT_FN lanes::Scalar<T> await(int first_word, Index of_team) const {
    u64 bits = 0;
#pragma unroll
    for (int k = 0; k < int{sizeof(T)} / 4; ++k) {
      u64 word = 0;
      while (word == 0) word = *carry_word(first_word + k, of_team);
      bits |= u64{u32(word)} << 32 * k;
    }
    return lanes::ieee::bit_cast<T>(lanes::UnsignedOf<T>(bits));
  }
};

template <class K>
LASTBIT_FN void rows(const typename K::Arguments& arguments) {
  Rows<K> walk(Space<K>{arguments});
  K::run(walk);
}

}  // namespace lastbit::cuda
