# One test program a layer, from the folder of the same name. `support` holds what several of them share.
find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
include(GoogleTest)

add_library(test_settings INTERFACE)
target_include_directories(test_settings INTERFACE "${CMAKE_CURRENT_SOURCE_DIR}")
target_compile_definitions(test_settings INTERFACE PAGODA_GOLDEN_DIR="${CMAKE_CURRENT_SOURCE_DIR}/golden")
target_compile_options(test_settings INTERFACE -O1)
target_link_libraries(test_settings INTERFACE GTest::gmock)

function(pagoda_discover_tests program prefix)
  target_link_libraries(${program} PRIVATE GTest::gmock_main)
  gtest_discover_tests(${program} TEST_PREFIX "${prefix}/" DISCOVERY_MODE PRE_TEST
                       PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
endfunction()

# The tests that every backend must pass are compiled once, and linked with each list of backends.
add_library(kernels_suite OBJECT kernels/attention_test.cpp kernels/product_test.cpp kernels/sampling_test.cpp
                                 kernels/adapter_test.cpp kernels/mixture_test.cpp kernels/cache_test.cpp)
add_library(model_suite OBJECT model/model_test.cpp)
add_library(cpu_backends OBJECT support/cpu_backends.cpp)
foreach(objects kernels_suite model_suite cpu_backends)
  target_link_libraries(${objects} PRIVATE model test_settings)
endforeach()

get_property(layers GLOBAL PROPERTY pagoda_layers)
foreach(layer IN LISTS layers)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" "${layer}/*.cpp")
  set(suite)
  if(TARGET ${layer}_suite)
    get_target_property(suite_sources ${layer}_suite SOURCES)
    list(REMOVE_ITEM sources ${suite_sources})
    set(suite ${layer}_suite cpu_backends)
  endif()
  if(sources)
    add_executable(${layer}_test ${sources})
    target_link_libraries(${layer}_test PRIVATE ${layer} ${suite} test_settings rapidcheck)
    pagoda_discover_tests(${layer}_test ${layer})
  endif()
endforeach()

add_subdirectory(cuda)
add_subdirectory(fuzz)
