cmake_minimum_required(VERSION 3.18)
project(pcdet_lite LANGUAGES CXX)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)
# On macOS a second OpenMP runtime beside torch's aborts the process, so the kernels run on one thread there.
if(NOT APPLE)
  find_package(OpenMP)
endif()

file(GLOB sources CONFIGURE_DEPENDS ops/cpu/*.cpp)

# The kernels are built once per instruction set, and Python imports the one that the processor can run.
# Each is a top-level module, because a checkout's pcdet_lite/ shadows the installed one.
function(add_kernels name)
  nanobind_add_module(${name} NOMINSIZE ${sources})
  target_include_directories(${name} PRIVATE ops)
  target_compile_features(${name} PRIVATE cxx_std_17)
  target_compile_definitions(${name} PRIVATE MODULE_NAME=${name})
  # No implicit fused multiply-add: every device must round a distance the same way.
  target_compile_options(${name} PRIVATE -Wall -ffp-contract=off -fno-math-errno -fno-trapping-math ${ARGN})
  if(OpenMP_CXX_FOUND)
    target_link_libraries(${name} PRIVATE OpenMP::OpenMP_CXX)
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION .)
endfunction()

add_kernels(_pcdet_lite_baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_kernels(_pcdet_lite_avx2 -mavx2 -mfma -mbmi)
endif()

# An editable install reads these from the checkout, so that an edit takes effect at once.
if(NOT SKBUILD_STATE STREQUAL "editable")
  install(DIRECTORY conf DESTINATION pcdet_lite)
  install(DIRECTORY ops/cuda ops/common DESTINATION pcdet_lite/ops/sources)
endif()
