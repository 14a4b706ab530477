# SLEEF and libmvec are loaded by name at run time. The peers' loops are for x86-64.
add_executable(lastbit_bench main.cc draw.cc)
target_link_libraries(lastbit_bench PRIVATE lastbit ${CMAKE_DL_LIBS})
