# The programs behind `make check`, which docs/testing.md describes.
add_executable(lastbit_checksums EXCLUDE_FROM_ALL checksums.cc)
target_link_libraries(lastbit_checksums PRIVATE lastbit)

add_library(lastbit_programs OBJECT EXCLUDE_FROM_ALL programs.cc rows.cc)
target_include_directories(lastbit_programs PUBLIC .. PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(lastbit_programs PUBLIC lastbit)

if(LASTBIT_FUZZ)
  # The kernels are left without coverage: the fuzzer is after the code that walks memory.
  target_compile_options(lastbit PRIVATE -fsanitize=fuzzer-no-link)
  add_executable(lastbit_fuzz)
  target_link_libraries(lastbit_fuzz PRIVATE lastbit_programs -fsanitize=fuzzer)
endif()
