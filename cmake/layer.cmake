# pagoda_layer(NAME [USES layer...] [LIBRARIES library...] [EXCEPT source-or-folder...])
#
# Makes a library of everything under src/NAME. Its headers are reached through an include root of their own, so
# including a layer that is not among USES fails to compile.
function(pagoda_layer name)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "" "USES;LIBRARIES;EXCEPT")
  set(folder "${PROJECT_SOURCE_DIR}/src/${name}")
  set(root "${PROJECT_BINARY_DIR}/layers/${name}")
  file(MAKE_DIRECTORY "${root}")
  file(CREATE_LINK "${folder}" "${root}/${name}" SYMBOLIC)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${folder}/*.cpp" "${folder}/*.h")

  foreach(path IN LISTS layer_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "/src/${name}/${path}")
  endforeach()

  add_library(${name} STATIC ${sources})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(${name} PUBLIC "${root}")
  target_link_libraries(${name} PUBLIC ${layer_USES} PRIVATE ${layer_LIBRARIES})
  set_property(GLOBAL APPEND PROPERTY pagoda_layers ${name})
endfunction()
