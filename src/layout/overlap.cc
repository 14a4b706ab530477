#include "layout/overlap.h"

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <numeric>

#include "layout/shape.h"

namespace lastbit {
namespace {

// Counting up from a's first byte and down from b's last, they share a byte exactly if
//   sum of stride[k] * steps[k], with 0 <= steps[k] <= most[k], is in [distance - slack, distance].
class Meeting {
 public:
  Meeting(const View& a, const View& b) : slack_(size_of(a.dtype) + size_of(b.dtype) - 2) {
    for (const View* view : {&a, &b}) {
      for (int k = 0; k < view->rank(); ++k) add(std::abs(view->strides[k]), view->shape[k] - 1);
    }
    std::ranges::sort(terms_.begin(), terms_.begin() + count_, {}, &Term::stride);
    i64 reach = slack_;
    i64 divisor = 0;
    for (Term& term : std::span(terms_.data(), count_)) {
      term.reach_of_smaller = reach;
      reach += term.stride * term.most;
      term.divisor = divisor = std::gcd(divisor, term.stride);
    }
  }

  bool is_possible(i64 distance) { return search(count_ - 1, distance); }

 private:
  struct Term {
    i64 stride;
    i64 most;
    i64 reach_of_smaller;
    i64 divisor;  // of this stride and the smaller ones
  };

  void add(i64 stride, i64 most) {
    if (stride == 0 || most == 0) return;
    Term* const end = terms_.data() + count_;
    Term* const same = std::ranges::find(terms_.data(), end, stride, &Term::stride);
    if (same == end) terms_[count_++] = {stride, 0, 0, 0};
    same->most += most;
  }

  bool search(int k, i64 distance) {
    if (k < 0) return distance <= slack_;
    const Term& term = terms_[k];
    if (distance % term.divisor > slack_) return false;
    for (i64 steps = std::min(term.most, distance / term.stride);
         steps >= 0 && distance - steps * term.stride <= term.reach_of_smaller; --steps) {
      if (--budget_ < 0 || search(k - 1, distance - steps * term.stride)) return true;
    }
    return false;
  }

  std::array<Term, std::size_t{2} * kMaxRank> terms_;
  int count_ = 0;
  i64 slack_;  // NOLINT(modernize-use-default-member-init): a false match
  int budget_ = 100'000;
};

}  // namespace

AddressRange range_of(const View& view) {
  const auto start = reinterpret_cast<std::intptr_t>(view.data);
  AddressRange bytes{start, start + size_of(view.dtype) - 1};
  for (int k = 0; k < view.rank(); ++k) {
    (view.strides[k] < 0 ? bytes.first : bytes.last) += view.strides[k] * (view.shape[k] - 1);
  }
  return bytes;
}

bool may_overlap(const View& a, const View& b) {
  const AddressRange of_a = range_of(a);
  const AddressRange of_b = range_of(b);
  if (!of_a.meets(of_b) || a.size() == 0 || b.size() == 0) return false;
  return Meeting(a, b).is_possible(of_b.last - of_a.first);
}

// No overlap if each stride clears everything that the smaller ones span.
bool may_overlap_itself(const View& view) {
  for (int k = 0; k < view.rank(); ++k) {
    if (view.shape[k] < 2) continue;
    const i64 stride = std::abs(view.strides[k]);
    i64 spanned = size_of(view.dtype);
    for (int other = 0; other < view.rank(); ++other) {
      const i64 smaller = std::abs(view.strides[other]);
      if (other != k && smaller <= stride) spanned += smaller * (view.shape[other] - 1);
    }
    if (stride < spanned) return view.size() != 0;
  }
  return false;
}

bool same_elements(const View& a, const View& b) {
  if (a.data != b.data || size_of(a.dtype) != size_of(b.dtype) || a.rank() > b.rank()) return false;
  for (int k = 0; k < b.rank(); ++k) {
    if (broadcast_stride(a, b.rank(), k) != broadcast_stride(b, b.rank(), k)) return false;
  }
  return true;
}

}  // namespace lastbit
