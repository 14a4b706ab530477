# Everything in this folder, and a generated file per family, is compiled once for each target.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(default_targets avx512 avx2)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(default_targets neon)
endif()
set(LASTBIT_VECTOR_TARGETS ${default_targets} CACHE STRING "Instruction sets besides scalar")

set(avx512_flags -march=skylake-avx512 -mtune=icelake-server -mprefer-vector-width=512)
set(avx512_highway HWY_AVX3)
set(avx2_flags -march=haswell -mtune=skylake)
set(avx2_highway HWY_AVX2)
set(neon_flags -march=armv8-a)
set(neon_highway HWY_NEON_WITHOUT_AES)

list(TRANSFORM operation_lists REPLACE ".*/(.*)\\.toml" "${generated}/src/backends/cpu/kernels/\\1.cc"
     OUTPUT_VARIABLE families)
# `flatten` does not reach the clones that these passes make, which would stay calls in hot loops.
set_source_files_properties(${families} PROPERTIES COMPILE_OPTIONS
                            "$<$<CXX_COMPILER_ID:GNU>:-fno-ipa-sra;-fno-ipa-cp>")
# The steps of batched math are long and pass large structs. GCC runs them a tenth faster if it
# keeps those in registers, and interleaves their chains before it allocates registers.
foreach(list family IN ZIP_LISTS operation_lists families)
  file(STRINGS ${list} batched REGEX "^batched = true")
  if(batched AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    set_property(SOURCE ${family} APPEND PROPERTY COMPILE_OPTIONS -fschedule-insns -fsched-pressure
                 --param=sra-max-scalarization-size-Ospeed=8192)
  endif()
endforeach()
file(GLOB shared CONFIGURE_DEPENDS *.cc)

foreach(target IN LISTS LASTBIT_VECTOR_TARGETS ITEMS scalar)
  set(objects lastbit_${target})
  add_library(${objects} OBJECT ${shared} ${families})
  target_include_directories(${objects} PRIVATE $<TARGET_PROPERTY:lastbit,INCLUDE_DIRECTORIES>)
  # Floating-point flags are restored after each call, so the compiler may compute both branches.
  target_compile_options(${objects} PRIVATE ${${target}_flags} -fno-trapping-math -fno-plt)
  target_compile_definitions(${objects} PRIVATE LASTBIT_TARGET=${target})
  if(NOT target STREQUAL scalar)
    target_compile_definitions(${objects} PRIVATE LASTBIT_HIGHWAY=${${target}_highway}
                               HWY_COMPILE_ONLY_STATIC HWY_DISABLE_PCLMUL_AES)
    # Highway's assertions would otherwise need its library.
    target_compile_definitions(${objects} PRIVATE $<$<NOT:$<CONFIG:Release>>:HWY_HEADER_ONLY>)
    target_link_libraries(${objects} PRIVATE lastbit_highway)
  endif()
  string(TOUPPER ${target} upper)
  set_property(SOURCE ../targets.cc TARGET_DIRECTORY lastbit
               APPEND PROPERTY COMPILE_DEFINITIONS LASTBIT_HAS_${upper})
  target_sources(lastbit PRIVATE $<TARGET_OBJECTS:${objects}>)
endforeach()
