// Functions of a library that is loaded at run time and never unloaded.
#pragma once

#include <dlfcn.h>

#include <string>

#include "lastbit/error.h"

namespace lastbit::cuda {

// Becomes a pointer to whatever function it initialises.
struct Symbol {
  template <class Function>
  operator Function*() const {  // NOLINT(google-explicit-constructor)
    void* address = dlsym(library, name);
    if (address == nullptr) {
      throw DeviceError(std::string("the NVIDIA driver or NVRTC is too old to have ") + name +
                        ": install versions for CUDA 12 or 13");
    }
    return reinterpret_cast<Function*>(address);
  }

  void* library;
  const char* name;
};

}  // namespace lastbit::cuda
