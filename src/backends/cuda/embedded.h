// The lanes, the math and the device loops as text, for NVRTC. embed.cmake writes the definition.
#pragma once

#include <span>

namespace lastbit::cuda {

struct Header {
  const char* name;
  const char* text;
};

std::span<const Header> embedded_headers();

}  // namespace lastbit::cuda
