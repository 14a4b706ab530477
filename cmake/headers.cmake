# The headers of Highway, Xbyak and DLPack, as the targets lastbit_highway and so on: installed
# ones if new enough, else conda-forge's if a conda client is on PATH, else upstream's archives.
include(FetchContent)
find_program(LASTBIT_CONDA NAMES micromamba mamba conda)

function(lastbit_headers name header version_pattern conda_package archive sha256 folder)
  function(is_new_enough result directory)
    file(READ ${directory}/${header} text)
    if(NOT text MATCHES "${version_pattern}")
      set(${result} FALSE PARENT_SCOPE)
    endif()
  endfunction()

  set(prefix ${PROJECT_BINARY_DIR}/${name})
  find_path(${name}_INCLUDE_DIR ${header} HINTS ${prefix}/include VALIDATOR is_new_enough)
  if(NOT ${name}_INCLUDE_DIR AND LASTBIT_CONDA)
    message(NOTICE "Downloading the headers of ${conda_package} from conda-forge")
    execute_process(COMMAND ${LASTBIT_CONDA} create --yes --quiet --no-deps --prefix ${prefix}
                            --override-channels --channel conda-forge ${conda_package})
    find_path(${name}_INCLUDE_DIR ${header} HINTS ${prefix}/include VALIDATOR is_new_enough)
  endif()
  set(directory ${${name}_INCLUDE_DIR})
  if(NOT directory)
    message(NOTICE "Downloading ${archive}")
    FetchContent_Declare(${name} URL ${archive} URL_HASH SHA256=${sha256} SOURCE_SUBDIR none
                         DOWNLOAD_EXTRACT_TIMESTAMP OFF)
    FetchContent_MakeAvailable(${name})
    set(directory ${${name}_SOURCE_DIR}/${folder})
  endif()
  add_library(lastbit_${name} INTERFACE IMPORTED GLOBAL)
  target_include_directories(lastbit_${name} INTERFACE ${directory})
endfunction()

lastbit_headers(highway hwy/base.h "HWY_MAJOR 1\n#define HWY_MINOR ([4-9]|[1-9][0-9])" libhwy=1.4
                https://github.com/google/highway/archive/refs/tags/1.4.0.tar.gz
                e72241ac9524bb653ae52ced768b508045d4438726a303f10181a38f764a453c .)
lastbit_headers(xbyak xbyak/xbyak.h "VERSION = 0x[7-9]" xbyak=7.37
                https://github.com/herumi/xbyak/archive/v7.37.tar.gz
                eb66c5d23d3983dd855cb230e0dcb02fa24307bdfa826844ec94491a344aacaf .)
lastbit_headers(dlpack dlpack/dlpack.h "DLPACK_MINOR_VERSION ([3-9]|[1-9][0-9])" dlpack=1.3
                https://github.com/dmlc/dlpack/archive/v1.3.tar.gz
                f3d567f885f6c142183afc91a58873b31d0e0b36faa2e45c232b98c74596404f include)
