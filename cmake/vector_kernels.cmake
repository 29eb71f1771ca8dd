# Compiles the CPU's vector kernels once for each instruction set, into a namespace of that name.
file(GLOB_RECURSE vector_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/kernels/cpu/vector/*.cpp")

function(pagoda_vector_kernels name highway_target vnni)
  add_library(kernels_${name} OBJECT ${vector_sources})
  target_include_directories(kernels_${name} PRIVATE $<TARGET_PROPERTY:kernels,INCLUDE_DIRECTORIES>)
  target_link_libraries(kernels_${name} PRIVATE base hwy::hwy)
  # Highway would otherwise ask for AES and carry-less multiplication too, which virtual machines may hide.
  target_compile_definitions(kernels_${name} PRIVATE PAGODA_ISA=${name} PAGODA_VNNI=${vnni} HWY_COMPILE_ONLY_STATIC
                                                     HWY_BASELINE_TARGETS=${highway_target} HWY_DISABLE_PCLMUL_AES)
  target_sources(kernels PRIVATE $<TARGET_OBJECTS:kernels_${name}>)
endfunction()

pagoda_vector_kernels(avx2 HWY_AVX2 0)
pagoda_vector_kernels(avx2_vnni HWY_AVX2 1)
pagoda_vector_kernels(avx512 HWY_AVX3 1)
target_compile_options(kernels PRIVATE -O3)
