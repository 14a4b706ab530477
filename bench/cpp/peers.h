// SLEEF's and libmvec's vector functions, as loops over arrays.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <cstring>
#include <functional>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

namespace bench {

// Reads and writes on to the end of the last vector.
template <class T>
using Loop = std::function<void(std::span<const T>, T*)>;

template <class T>
struct Peer {
  std::string name;
  Loop<T> loop;
};

// A vector is passed in a register only by a function compiled for that width, hence two loops.
template <class T>
[[gnu::target("avx2,fma")]] void loop_avx2(void* symbol, std::span<const T> x, T* y) {
  using Vector [[gnu::vector_size(32)]] = T;
  for (std::size_t i = 0; i < x.size(); i += sizeof(Vector) / sizeof(T)) {
    Vector v;
    std::memcpy(&v, x.data() + i, sizeof v);
    v = reinterpret_cast<Vector (*)(Vector)>(symbol)(v);
    std::memcpy(y + i, &v, sizeof v);
  }
}

template <class T>
[[gnu::target("avx512f")]] void loop_avx512(void* symbol, std::span<const T> x, T* y) {
  using Vector [[gnu::vector_size(64)]] = T;
  for (std::size_t i = 0; i < x.size(); i += sizeof(Vector) / sizeof(T)) {
    Vector v;
    std::memcpy(&v, x.data() + i, sizeof v);
    v = reinterpret_cast<Vector (*)(Vector)>(symbol)(v);
    std::memcpy(y + i, &v, sizeof v);
  }
}

inline void* load(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_NOW);
  if (handle == nullptr) throw std::runtime_error(library + " is not installed");
  return handle;
}

// Those that have the function, for vectors of 32 or 64 bytes. SLEEF has several bounds.
template <class T>
std::vector<Peer<T>> peers_of(const std::string& function, int bytes) {
  static void* const sleef = load("libsleef.so.3");
  static void* const mvec = load("libmvec.so.1");
  const bool is_wide = bytes == 64;
  const bool is_float = sizeof(T) == 4;
  const std::string lanes = std::to_string(bytes / sizeof(T));

  std::vector<Peer<T>> peers;
  const auto add = [&](const std::string& name, void* library, const std::string& symbol) {
    if (void* found = dlsym(library, symbol.c_str())) {
      peers.push_back({name, std::bind_front(is_wide ? loop_avx512<T> : loop_avx2<T>, found)});
    }
  };
  add("libmvec", mvec,
      (is_wide ? "_ZGVeN" : "_ZGVdN") + lanes + "v_" + function + (is_float ? "f" : ""));
  const std::string stem = "Sleef_" + function + (is_float ? "f" : "d") + lanes + "_";
  for (const std::string bound : {"u10", "u15", "u35"}) {
    add("SLEEF " + bound, sleef, stem + bound + (is_wide ? "avx512f" : "avx2"));
  }
  return peers;
}

}  // namespace bench
