# A program for each NAME_bench.cpp.
add_library(ceilings OBJECT ceilings.cpp)
target_link_libraries(ceilings PRIVATE kernels)

file(GLOB benchmarks CONFIGURE_DEPENDS *_bench.cpp)
foreach(source IN LISTS benchmarks)
  cmake_path(GET source STEM name)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ceilings engine text CLI11::CLI11)
endforeach()
