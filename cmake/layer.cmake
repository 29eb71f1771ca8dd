# pagoda_layer(NAME [USES layer...] [LIBRARIES library...] [EXCEPT source-or-folder...])
#
# Makes a library of everything under src/NAME. Its headers are reached through an include root of their own, so
# including a layer that is not among USES fails to compile. Each text file in it, such as page/index.html, can be
# included as a string literal: "NAME/page/index.html.inc".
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

  file(GLOB_RECURSE texts CONFIGURE_DEPENDS RELATIVE "${PROJECT_SOURCE_DIR}/src" "${folder}/*.css" "${folder}/*.html"
       "${folder}/*.js" "${folder}/*.json" "${folder}/*.txt")
  foreach(path IN LISTS texts)
    file(READ "${PROJECT_SOURCE_DIR}/src/${path}" text)
    file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/texts/${path}.inc" CONTENT [[R"embedded(@text@)embedded"]] @ONLY)
    set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${path}")
  endforeach()

  add_library(${name} STATIC ${sources})
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE CXX)
  target_include_directories(${name} PUBLIC "${root}" PRIVATE "${PROJECT_BINARY_DIR}/texts")
  target_link_libraries(${name} PUBLIC ${layer_USES} PRIVATE ${layer_LIBRARIES})
  set_property(GLOBAL APPEND PROPERTY pagoda_layers ${name})
endfunction()
