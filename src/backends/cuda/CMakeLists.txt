if(NOT LASTBIT_CUDA)
  target_sources(lastbit PRIVATE absent/backend.cc)
  return()
endif()

# Only the headers of the driver and NVRTC are needed to build: both are loaded at run time.
# They come from NVIDIA's wheels if the building Python has them, or from the toolkit.
execute_process(COMMAND "${Python_EXECUTABLE}" -c "import nvidia; print(*nvidia.__path__, sep=';')"
                OUTPUT_VARIABLE wheels OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
foreach(header cuda nvrtc)
  find_path(LASTBIT_${header}_INCLUDE_DIR ${header}.h REQUIRED
            HINTS ${wheels} ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda
            PATH_SUFFIXES cu13/include cuda_runtime/include cuda_nvrtc/include include)
  target_include_directories(lastbit SYSTEM PRIVATE "${LASTBIT_${header}_INCLUDE_DIR}")
endforeach()

file(GLOB_RECURSE embedded CONFIGURE_DEPENDS device/*.h
     "${PROJECT_SOURCE_DIR}/include/lastbit/lanes/*.h" "${PROJECT_SOURCE_DIR}/include/lastbit/math/*.h")
list(FILTER embedded EXCLUDE REGEX "/lanes/vector[a-z_]*\\.h$")
add_custom_command(
  OUTPUT embedded_headers.cc
  COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DHEADERS=${embedded}"
          -DOUTPUT=embedded_headers.cc -P "${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake"
  DEPENDS embed.cmake ${embedded}
  COMMENT "Embedding the headers for NVRTC"
  VERBATIM)
add_custom_target(lastbit_embedded DEPENDS embedded_headers.cc)
add_dependencies(lastbit lastbit_embedded)

file(GLOB sources CONFIGURE_DEPENDS *.cc)
target_sources(lastbit PRIVATE ${sources} "${CMAKE_CURRENT_BINARY_DIR}/embedded_headers.cc")
