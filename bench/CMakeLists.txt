add_executable(scheduler_bench scheduler_bench.cpp)
target_link_libraries(scheduler_bench PRIVATE scheduler)

add_executable(kernel_bench kernel_bench.cpp ceilings.cpp)
target_link_libraries(kernel_bench PRIVATE kernels CLI11::CLI11)
