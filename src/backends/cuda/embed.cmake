# Writes OUTPUT, which defines embedded_headers() with the text of HEADERS, named as they are included.
set(rows "")
foreach(path IN LISTS HEADERS)
  file(READ "${path}" text)
  file(RELATIVE_PATH name "${ROOT}" "${path}")
  string(REGEX REPLACE "^(include|src)/" "" name "${name}")
  string(APPEND rows "{\"${name}\", R\"header(${text})header\"},\n")
endforeach()
file(WRITE "${OUTPUT}" "#include \"backends/cuda/embedded.h\"
std::span<const lastbit::cuda::Header> lastbit::cuda::embedded_headers() {
static constexpr Header kHeaders[] = {\n${rows}};
return kHeaders;
}
")
