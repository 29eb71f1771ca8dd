# One test program a layer, from the folder of the same name. `support` holds what several of them share.
find_package(GTest CONFIG REQUIRED)
find_package(rapidcheck CONFIG REQUIRED)
include(GoogleTest)

get_property(layers GLOBAL PROPERTY pagoda_layers)
foreach(layer IN LISTS layers)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${layer}/*.cpp")
  if(sources)
    add_executable(${layer}_test ${sources})
    target_include_directories(${layer}_test PRIVATE "${CMAKE_CURRENT_SOURCE_DIR}")
    target_compile_definitions(${layer}_test PRIVATE PAGODA_GOLDEN_DIR="${CMAKE_CURRENT_SOURCE_DIR}/golden")
    target_compile_options(${layer}_test PRIVATE -O1)
    target_link_libraries(${layer}_test PRIVATE ${layer} GTest::gmock_main rapidcheck)
    gtest_discover_tests(${layer}_test TEST_PREFIX "${layer}/" DISCOVERY_MODE PRE_TEST
                         PROPERTIES ENVIRONMENT "RC_PARAMS=seed=1")
  endif()
endforeach()
