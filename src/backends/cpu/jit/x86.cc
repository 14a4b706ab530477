// AVX2 and AVX-512 code for Loops, in the System V calling convention.
#include <xbyak/xbyak.h>

#include <algorithm>
#include <map>

#include "backends/cpu/jit/assembler.h"
#include "backends/cpu/jit/registers.h"

namespace lastbit::cpu::jit {
namespace {

using Xbyak::Address;
using Xbyak::Operand;
using Xbyak::Reg64;
using Xbyak::Xmm;
using Place = Allocation::Place;

class Assembler : public Xbyak::CodeGenerator {
 public:
  explicit Assembler(int vector_bytes)
      : CodeGenerator(Xbyak::DEFAULT_MAX_CODE_SIZE, Xbyak::AutoGrow),
        bytes_(vector_bytes),
        registers_((is_avx512() ? 32 : 16) - kScratch) {
    setDefaultJmpNEAR(true);
  }

  // Returns where it starts. A turn of the loop takes a group, as a stream of step 0 has no more.
  std::size_t add_kernel(const Loop& loop) {
    align(16);
    const std::size_t start = getSize();
    const int vectors = kGroup * loop.lane_bytes / bytes_;
    const Allocation allocation(loop, registers_, std::min(vectors, 4));
    loop_ = &loop;
    allocation_ = &allocation;
    enter();
    Xbyak::Label turn;
    L(turn);
    for (int first = 0; first < vectors; first += allocation.ways) {
      for (int value = 0; value < std::ssize(loop.body); ++value) {
        for (way_ = 0; way_ < allocation.ways && !is_invariant(loop.body[value]); ++way_)
          add_instruction(value, first + way_);
      }
    }
    advance();
    sub(rdx, kGroup);
    jg(turn);
    leave_kernel();
    return start;
  }

  void finish() {
    for (auto& [bits, label] : literals_) {
      while (getSize() % bytes_ != 0) db(0);
      L(label);
      for (int k = 0; k < bytes_; k += 8) dq(bits);
    }
    readyRE();
  }

 private:
  static constexpr int kScratch = 3;

  bool is_avx512() const { return bytes_ == 64; }
  bool has_doubles() const { return loop_->lane_bytes == 8; }
  int stream_count() const { return static_cast<int>(loop_->element_bytes.size()); }

  static Xmm vector(int index, int bytes) {
    return {bytes == 64 ? Operand::ZMM : bytes == 32 ? Operand::YMM : Operand::XMM, index};
  }
  Xmm vector(int index) const { return vector(index, bytes_); }
  Xmm half_of(const Xmm& whole) const { return vector(whole.getIdx(), bytes_ / 2); }
  Xmm scratch(int k) const { return vector(registers_ + k); }

  // The frame holds the vectors' slots, and then a pointer and a step for each stream.
  Address slot(int index) { return ptr[rsp + index * bytes_]; }
  Address field(int stream, int offset) {
    return qword[rsp + allocation_->stack_slots * bytes_ + stream * sizeof(Stream) + offset];
  }
  Address pointer_slot(int stream) { return field(stream, offsetof(Stream, data)); }
  Address step_slot(int stream) { return field(stream, offsetof(Stream, step)); }

  // The first output's pointer stays in rdi. Others have the next registers, as far as those go.
  void enter() {
    moving_.clear();
    for (const Instruction& each : loop_->body) {
      const bool moves = each.code >= Code::load && each.code <= Code::store_float16;
      if (moves) moving_.push_back(static_cast<int>(each.detail));
    }
    std::ranges::reverse(moving_);
    push(rbp);
    mov(rbp, rsp);
    for (std::size_t k = kUnsaved; k < std::min(moving_.size(), pointers_.size()); ++k)
      push(pointers_[k]);
    sub(rsp, allocation_->stack_slots * bytes_ + stream_count() * sizeof(Stream));
    and_(rsp, -bytes_);

    const auto given = [&](u64 stream, int offset) {
      return qword[rsi + stream * sizeof(Stream) + offset];
    };
    for (int value = 0; value < std::ssize(loop_->body); ++value) {
      const Instruction& each = loop_->body[value];
      const Place place = allocation_->of(value, 0);
      if (!is_invariant(each) || place.kind == Place::Kind::literal) continue;
      const Xmm to = place.kind == Place::Kind::vector ? vector(place.index) : scratch(0);
      if (each.code == Code::uniform) mov(rax, given(each.detail, 0));
      vmovups(to, each.code == Code::uniform ? ptr[rax] : ptr[rip + literals_[each.detail]]);
      if (place.kind == Place::Kind::stack) vmovups(slot(place.index), to);
    }
    for (std::size_t k = 1; k < moving_.size(); ++k) {
      const int stream = moving_[k];
      mov(k < pointers_.size() ? pointers_[k] : rax, given(stream, 0));
      if (k >= pointers_.size()) mov(pointer_slot(stream), rax);
      if (stream >= loop_->input_count) continue;
      imul(rax, given(stream, offsetof(Stream, step)), kGroup);
      mov(step_slot(stream), rax);
    }
  }

  void advance() {
    for (std::size_t k = 0; k < moving_.size(); ++k) {
      const int stream = moving_[k];
      const bool is_input = stream < loop_->input_count;
      const u32 bytes = loop_->element_bytes[stream] * kGroup;
      if (k < pointers_.size()) {
        is_input ? add(pointers_[k], step_slot(stream)) : add(pointers_[k], bytes);
      } else {
        is_input ? mov(rax, step_slot(stream)) : mov(rax, bytes);
        add(pointer_slot(stream), rax);
      }
    }
  }

  void leave_kernel() {
    for (std::size_t k = kUnsaved; k < std::min(moving_.size(), pointers_.size()); ++k)
      mov(pointers_[k], qword[rbp - 8 * (k - kUnsaved + 1)]);
    leave();
    vzeroupper();
    ret();
  }

  // Of that vector of the group.
  Address address(u64 stream, int vector_number) {
    const std::size_t k = std::ranges::find(moving_, stream) - moving_.begin();
    if (k >= pointers_.size()) mov(rax, pointer_slot(moving_[k]));
    const int lanes = bytes_ / loop_->lane_bytes;
    return ptr[(k < pointers_.size() ? pointers_[k] : rax) +
               vector_number * lanes * loop_->element_bytes[stream]];
  }

  Xmm in_register(int value, int spare) {
    const Place place = allocation_->of(value, way_);
    if (place.kind == Place::Kind::vector) return vector(place.index);
    vmovups(scratch(spare), place.kind == Place::Kind::stack
                                ? slot(place.index)
                                : ptr[rip + literals_[loop_->body[value].detail]]);
    return scratch(spare);
  }

  void add_instruction(int value, int vector_number) {
    const Instruction& each = loop_->body[value];
    std::array<Xmm, 3> x;
    for (int k = 0; k < each.arity; ++k) x[k] = in_register(each.args[k], k);
    const Place place = allocation_->of(value, way_);
    const Xmm to = place.kind == Place::Kind::vector ? vector(place.index) : scratch(0);
    if (each.code <= Code::store_float16) {
      move(each, to, x[0], address(each.detail, vector_number));
    } else {
      compute(each, to, x[0], x[1], x[2]);
    }
    if (place.kind == Place::Kind::stack) vmovups(slot(place.index), to);
  }

  void move(const Instruction& each, const Xmm& to, const Xmm& x, const Address& memory) {
    const int size = loop_->element_bytes[each.detail];
    if (each.code == Code::load_float16) return vmovups(half_of(to), memory);
    if (each.code == Code::store_float16) return vmovups(memory, half_of(x));
    if (each.code == Code::store) return size >= 4 ? vmovups(memory, x) : narrow(memory, x, size);
    if (size >= 4) return vmovups(to, memory);
    if (size == 2) return vpmovzxwd(to, memory);
    has_doubles() ? vpmovzxbq(to, memory) : vpmovzxbd(to, memory);
  }

  // The lanes' values fit that size.
  void narrow(const Address& memory, const Xmm& x, int size) {
    if (is_avx512())
      return size == 2       ? vpmovdw(memory, x)
             : has_doubles() ? vpmovqb(memory, x)
                             : vpmovdb(memory, x);
    const Xmm packed = half_of(scratch(1));
    vextractf128(packed, Xbyak::Ymm(x.getIdx()), 1);
    vpackusdw(packed, half_of(x), packed);
    if (size == 2) return vmovups(memory, packed);
    if (has_doubles()) vpackusdw(packed, packed, packed);
    vpackuswb(packed, packed, packed);
    has_doubles() ? vmovd(memory, packed) : vmovq(memory, packed);
  }

  void compute(const Instruction& each, const Xmm& to, const Xmm& x, const Xmm& y, const Xmm& z) {
    constexpr u8 kQuiet = 8;  // a rounding that sets no flag
    const auto detail = static_cast<u8>(each.detail);
    const bool wide = has_doubles();
    switch (each.code) {
        // clang-format off
      case Code::widen_float16: return vcvtph2ps(to, half_of(x));
      case Code::narrow_float16: return vcvtps2ph(half_of(to), x, 0);
      case Code::add: return wide ? vaddpd(to, x, y) : vaddps(to, x, y);
      case Code::sub: return wide ? vsubpd(to, x, y) : vsubps(to, x, y);
      case Code::mul: return wide ? vmulpd(to, x, y) : vmulps(to, x, y);
      case Code::div: return wide ? vdivpd(to, x, y) : vdivps(to, x, y);
      case Code::min: return wide ? vminpd(to, x, y) : vminps(to, x, y);
      case Code::max: return wide ? vmaxpd(to, x, y) : vmaxps(to, x, y);
      case Code::sqrt: return wide ? vsqrtpd(to, x) : vsqrtps(to, x);
      case Code::bit_and: return vandps(to, x, y);
      case Code::bit_or: return vorps(to, x, y);
      case Code::bit_xor: return vxorps(to, x, y);
      case Code::add_words: return vpaddd(to, x, y);
      case Code::shift_left: return vpslld(to, x, detail);
      case Code::shift_right: return vpsrld(to, x, detail);
      case Code::round: return round(to, x, detail | kQuiet);
      case Code::compare: return compare(to, x, y, detail);
      case Code::fma: return fma(to, x, y, z);
      default: return select(to, x, y, z);
        // clang-format on
    }
  }

  void round(const Xmm& to, const Xmm& x, u8 how) {
    if (is_avx512()) return has_doubles() ? vrndscalepd(to, x, how) : vrndscaleps(to, x, how);
    has_doubles() ? vroundpd(to, x, how) : vroundps(to, x, how);
  }

  void compare(const Xmm& to, const Xmm& x, const Xmm& y, u8 how) {
    if (!is_avx512()) return has_doubles() ? vcmppd(to, x, y, how) : vcmpps(to, x, y, how);
    has_doubles() ? vcmppd(k1, x, y, how) : vcmpps(k1, x, y, how);
    has_doubles() ? vpmovm2q(to, k1) : vpmovm2d(to, k1);
  }

  // These instructions overwrite an operand, so they have a form for each.
  void fma(const Xmm& to, const Xmm& x, const Xmm& y, const Xmm& z) {
    if (to == x || to == y) {
      const Xmm& other = to == x ? y : x;
      return has_doubles() ? vfmadd213pd(to, other, z) : vfmadd213ps(to, other, z);
    }
    if (to != z) vmovaps(to, z);
    has_doubles() ? vfmadd231pd(to, x, y) : vfmadd231ps(to, x, y);
  }

  // The constants are the truth tables of a ? b : c, b ? a : c and b ? c : a.
  void select(const Xmm& to, const Xmm& mask, const Xmm& x, const Xmm& y) {
    if (!is_avx512()) return vblendvps(to, y, x, mask);
    if (to == x) return vpternlogd(to, mask, y, 0xe2);
    if (to == y) return vpternlogd(to, mask, x, 0xb8);
    if (to != mask) vmovaps(to, mask);
    vpternlogd(to, x, y, 0xca);
  }

  static constexpr std::size_t kUnsaved = 6;
  const std::array<Reg64, 11> pointers_ = {rdi, rcx, r8, r9, r10, r11, rbx, r12, r13, r14, r15};
  int bytes_;
  int registers_;
  std::map<u64, Xbyak::Label> literals_;

  const Loop* loop_ = nullptr;
  const Allocation* allocation_ = nullptr;
  std::vector<int> moving_;  // the streams with a pointer
  int way_ = 0;
};

}  // namespace

MachineCode assemble(std::span<const Loop* const> loops, int vector_bytes) {
  try {
    const auto assembler = std::make_shared<Assembler>(vector_bytes);
    std::vector<std::size_t> starts;
    for (const Loop* const loop : loops) starts.push_back(assembler->add_kernel(*loop));
    assembler->finish();
    MachineCode code{{}, assembler};
    for (const std::size_t start : starts)
      code.kernels.push_back(reinterpret_cast<Kernel>(assembler->getCode<char*>() + start));
    return code;
  } catch (const Xbyak::Error& error) {
    if (error != Xbyak::ERR_CANT_PROTECT && error != Xbyak::ERR_CANT_ALLOC) throw;
    return {};
  }
}

}  // namespace lastbit::cpu::jit
