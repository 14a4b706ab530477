// The walk of kernels that sweep a row several times, or scan it. The row stays in registers.
//
// A team of up to 32 threads holds a chunk: an aligned run of the row, and so a subtree of its
// tree. Pack k of a thread is number k * team size + its place in the team, so that loads coalesce.
// The teams of a row reduce through shared memory, as one block or one cluster of blocks. A scan
// passes its carries between blocks through global memory, and so takes rows of any length.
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
  static constexpr bool kWarpTeams = K::kForm.warp_teams;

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
      const auto& [work, pack, k] = element;
      waiting[k] = term;
      if (k != kWidth - 1) return;
      const auto whole = [&](int at) { return waiting[at]; };
      const auto ragged = [&](int at) {
        return work.places[pack].has(at) ? waiting[at] : nothing<Combiner, T>();
      };
      of_pack[pack] = __builtin_expect(work.is_clear, 1) ? in_pairs<Combiner, kWidth>(whole)
                                                         : in_pairs<Combiner, kWidth>(ragged);
    }
    lanes::Scalar<T> waiting[kWidth];
    lanes::Scalar<T> of_pack[kDepth];
    lanes::Scalar<T> total;
  };

  LASTBIT_FN explicit Rows(const Space<K>& space) : Work<K>(space) {
    const u32 bits = kInterleaved ? 0 : kWarpTeams ? kWarpBits : u32(arguments.grid.lane_bits);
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
    if constexpr (Combiner::kRounds && kWarpTeams) {
      terms.total = across_warp<Combiner>(terms.of_pack);
    } else if constexpr (Combiner::kRounds) {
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
    if (is_shared() && member < kCluster) *place = terms.total.v;
  }

  LASTBIT_FN void wait() const {
    if constexpr (kCluster > 1) {
      asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory");
    } else if (is_shared()) {
      __syncthreads();
    }
  }

  template <int kReduction, class Combiner, class T>
  LASTBIT_FN lanes::Scalar<T> total(const Terms<kReduction, Combiner, T>& terms) const {
    if (!is_shared()) return terms.total;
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

    if (kInterleaved || is_shared()) carry_between_teams<Combiner, kFirstWord>(values);
  }

  Index row;
  Index team;  // among all
  u32 chunk;
  u32 chunks;
  u32 team_size;
  u32 member;

 private:
  // Whether a row has several teams.
  LASTBIT_FN bool is_shared() const { return kWarpTeams && chunks > 1; }

  // The teams of a block exchange their totals in shared memory, and then count as one part of the
  // row. Parts exchange theirs in global memory, a digit of their number at a time. At each digit a
  // part takes the totals of the runs that have a lower one. Its own run's total is published by
  // the last part in it, at the first digit that is not the highest. So a part waits only for lower
  // numbers, which a GPU starts first.
  template <class Combiner, int kFirstWord, class T>
  LASTBIT_FN void carry_between_teams(Elements<T>& values) const {
    if (chunk >= chunks || row >= Index(arguments.grid.rows)) return;
    const u32 lane = threadIdx.x % kWarp;
    const auto& last = values.at[kDepth - 1][kWidth - 1];
    bool holds_last = member == team_size - 1;
    u32 team_bits = 0;  // of a part
    if constexpr (kWarpTeams && kCluster == 1) {
      const u32 teams = blockDim.x / kWarp;
      const u32 own = threadIdx.x / kWarp;
      T* const totals = team_totals<-1 - kFirstWord, T, kMostTeams>();
      if (holds_last) totals[own] = last.v;
      __syncthreads();
      take_carries<Combiner>(values, lane < own ? totals[lane] : T{}, own);
      if (chunks == teams) return;
      holds_last &= own == teams - 1;
      team_bits = __ffs(teams) - 1;
    }

    constexpr u32 kDigitBits = kInterleaved ? 1 : kWarpBits;
    constexpr u32 kHighest = (1U << kDigitBits) - 1;
    const Index apart = kInterleaved ? Index(arguments.grid.rows) : 1;
    const u64 parts = arguments.grid.rows * chunks >> team_bits;
    u64* const word = reinterpret_cast<u64*>(arguments.numbers[K::kCarries]) + kFirstWord * parts +
                      (team >> team_bits);
    const u32 part = chunk >> team_bits;
#pragma unroll 1
    for (u32 shift = 0; u64{(chunks >> team_bits) - 1} >> shift != 0; shift += kDigitBits) {
      const u32 digit = part >> shift & kHighest;
      if (holds_last && digit != kHighest) publish(word, parts, last);
      holds_last &= digit == kHighest;
      const u32 earlier = kInterleaved ? 0 : lane;
      // To the last part of the run whose digit is `earlier`.
      const Index back = (part & ((1U << shift) - 1)) + 1 + (Index(digit - earlier - 1) << shift);
      take_carries<Combiner>(values, earlier < digit ? await<T>(word - back * apart, parts) : T{},
                             digit);
    }
  }

  // Lane k has the total of run k, for each run before this one, which is number `own`. Each bit of
  // that number stands for an aligned subtree of those runs.
  template <class Combiner, class T>
  LASTBIT_FN static void take_carries(Elements<T>& values, T of_run, u32 own) {
    lanes::Scalar<T> total = of_run;
#pragma unroll 1
    for (u32 bit = 1; bit <= own; bit *= 2) {
      if ((own & bit) != 0) {
        const auto carry = kInterleaved ? total : from_lane(total, own ^ bit);
#pragma unroll
        for (auto& pack : values.at) {
#pragma unroll
          for (auto& each : pack) each = Combiner::apply(carry, each);
        }
      }
      if constexpr (!kInterleaved) total = Combiner::apply(total, from_partner(total, bit));
    }
  }

  // Every member gets the result.
  template <class Combiner, class T, int kCount>
  LASTBIT_FN void across_team(lanes::Scalar<T> (&values)[kCount]) const {
    if constexpr (!kInterleaved) across_lanes<Combiner>(values, 1, team_size);
  }

  // A word has 32 bits of a carry, and a bit that says it is there, so it needs no fence. The host
  // zeroes them all.
  template <class T>
  LASTBIT_FN static void publish(volatile u64* word, u64 stride, lanes::Scalar<T> carry) {
    const u64 bits = lanes::as<lanes::UnsignedOf<T>>(carry).v;
#pragma unroll
    for (int k = 0; k < int{sizeof(T)} / 4; ++k)
      word[k * stride] = u64{1} << 32 | u32(bits >> 32 * k);
  }
  template <class T>
  LASTBIT_FN static T await(const volatile u64* word, u64 stride) {
    u64 bits = 0;
#pragma unroll
    for (int k = 0; k < int{sizeof(T)} / 4; ++k) {
      u64 found = 0;
      while (found == 0) found = word[k * stride];
      bits |= u64{u32(found)} << 32 * k;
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
