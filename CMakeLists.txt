# The library alone, for add_subdirectory() and FetchContent. The Makefile builds everything else.
cmake_minimum_required(VERSION 3.16)
file(STRINGS src/include/tolcal.h version REGEX "^#define TOLCAL_VERSION")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(tolcal VERSION ${version} LANGUAGES C)

set(TOLCAL_PROFILE portable CACHE STRING "The default profile: gen/tolcal_NAME.h")
set(profiles ${TOLCAL_PROFILE} portable h100)
list(REMOVE_DUPLICATES profiles)
execute_process(COMMAND sh scripts/profile-list.sh ${profiles}
                WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} OUTPUT_VARIABLE profile_list)
file(GENERATE OUTPUT ${PROJECT_BINARY_DIR}/profile_list.h CONTENT "${profile_list}")

# Only the public headers are offered to users, whose own headers may share names with the others.
foreach(header tolcal.h tolcal.hpp)
    configure_file(src/include/${header} ${PROJECT_BINARY_DIR}/include/${header} COPYONLY)
endforeach()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/core/*.c src/lib/*.c)
add_library(tolcal ${sources})
add_library(tolcal::tolcal ALIAS tolcal)
target_include_directories(tolcal PUBLIC ${PROJECT_BINARY_DIR}/include
                                  PRIVATE src gen ${PROJECT_BINARY_DIR})
target_compile_definitions(tolcal PRIVATE _XOPEN_SOURCE=700 _DARWIN_C_SOURCE NDEBUG)
target_compile_options(tolcal PRIVATE -O3 -fopenmp-simd -ffp-contract=off -fno-fast-math
                                      -fno-math-errno -fno-trapping-math
                                      $<$<C_COMPILER_ID:Clang,AppleClang>:-Wno-pass-failed>)
target_link_libraries(tolcal PRIVATE m)
set_target_properties(tolcal PROPERTIES
    C_STANDARD 11 C_VISIBILITY_PRESET hidden POSITION_INDEPENDENT_CODE ON)
if(SKBUILD AND CMAKE_SOURCE_DIR STREQUAL PROJECT_SOURCE_DIR) # pip is building the Python package
    set_target_properties(tolcal PROPERTIES SUFFIX .so)
    install(TARGETS tolcal LIBRARY DESTINATION tolcal)
else()
    set_target_properties(tolcal PROPERTIES VERSION ${PROJECT_VERSION}
                                            SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
endif()
