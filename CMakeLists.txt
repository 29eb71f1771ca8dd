cmake_minimum_required(VERSION 3.25)
project(pagoda VERSION 0.1.0 LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# No implicit fused multiply-add: the compiler would fuse one tile shape and not another, and a row's result must
# not depend on the batch that it is in.
add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -ffp-contract=off)

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(Boost 1.81 CONFIG REQUIRED)
find_package(CLI11 CONFIG REQUIRED)
find_package(CURL REQUIRED)
find_package(fmt CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(spdlog CONFIG REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(tomlplusplus CONFIG REQUIRED)
pkg_check_modules(pcre2 REQUIRED IMPORTED_TARGET libpcre2-8)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
pkg_check_modules(utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

include(cmake/layer.cmake)
pagoda_layer(base USES fmt::fmt spdlog::spdlog nlohmann_json::nlohmann_json Threads::Threads)
pagoda_layer(proto USES base)
pagoda_layer(kvpool USES base)
pagoda_layer(scheduler USES kvpool)
pagoda_layer(kernels USES base EXCEPT "cpu/vector/.*cpp" cuda/runtime/)
pagoda_layer(formats USES base LIBRARIES CURL::libcurl OpenSSL::Crypto)
pagoda_layer(text USES proto formats LIBRARIES PkgConfig::pcre2 PkgConfig::utf8proc)
pagoda_layer(model USES kernels formats)
pagoda_layer(engine USES scheduler model LIBRARIES OpenSSL::Crypto)
pagoda_layer(users USES base LIBRARIES OpenSSL::Crypto SQLite::SQLite3)
pagoda_layer(server USES engine text proto users LIBRARIES Boost::headers OpenSSL::SSL PkgConfig::prometheus)
pagoda_layer(cli USES server LIBRARIES CLI11::CLI11 tomlplusplus::tomlplusplus)
target_compile_definitions(cli PRIVATE PAGODA_VERSION="${PROJECT_VERSION}")

include(cmake/vector_kernels.cmake)
include(cmake/cuda.cmake)

add_executable(pagoda src/main.cpp)
target_link_libraries(pagoda PRIVATE cli)

add_subdirectory(bench)

enable_testing()
add_subdirectory(tests)
