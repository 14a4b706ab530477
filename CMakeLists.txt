cmake_minimum_required(VERSION 3.25)
project(lastbit VERSION 0.1.0 LANGUAGES CXX)

option(LASTBIT_PYTHON "Build the Python module" OFF)
option(LASTBIT_CUDA "Build the CUDA back end, which needs NVIDIA's headers" ON)
option(LASTBIT_DEVELOP "Build the tests" OFF)

if(NOT CMAKE_BUILD_TYPE AND PROJECT_IS_TOP_LEVEL)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Contraction or a user's -ffast-math would change the bits.
add_compile_options(-fno-fast-math -ffp-contract=off -fno-math-errno -Wall -Wextra -Wno-psabi)

find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
include(GNUInstallDirs)
include(cmake/headers.cmake)

file(GLOB operation_lists CONFIGURE_DEPENDS src/ir/operations/*.toml)
file(GLOB generator CONFIGURE_DEPENDS tools/generate/*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${operation_lists} ${generator})
set(generated ${PROJECT_BINARY_DIR}/generated)
execute_process(COMMAND ${Python_EXECUTABLE} -B -m tools.generate ${generated}
                WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} COMMAND_ERROR_IS_FATAL ANY)

file(GLOB sources CONFIGURE_DEPENDS src/*/*.cc src/backends/cpu/*.cc)
add_library(lastbit STATIC ${sources})
add_library(lastbit::lastbit ALIAS lastbit)
target_compile_features(lastbit PUBLIC cxx_std_20)
target_compile_definitions(lastbit PRIVATE LASTBIT_VERSION="${PROJECT_VERSION}")
target_include_directories(lastbit
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<BUILD_INTERFACE:${generated}/include>
         $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
  PRIVATE src ${generated}/src)
target_link_libraries(lastbit PRIVATE OpenMP::OpenMP_CXX ${CMAKE_DL_LIBS})

add_subdirectory(src/backends/cpu/jit)
add_subdirectory(src/backends/cpu/kernels)
add_subdirectory(src/backends/cuda)
if(LASTBIT_PYTHON)
  add_subdirectory(python)
endif()
include(cmake/install.cmake)
if(LASTBIT_DEVELOP OR LASTBIT_CHECK)
  add_subdirectory(tests/check)
endif()
if(LASTBIT_DEVELOP)
  enable_testing()
  add_subdirectory(tests/cpp)
endif()
if(LASTBIT_BENCH)
  add_subdirectory(bench/cpp)
endif()
