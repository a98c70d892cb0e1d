# hone_engine: the compiled step and its host back ends. It needs only the C library.
file(GLOB engine_sources CONFIGURE_DEPENDS src/base/*.c src/ops/*.c src/ranks/*.c src/graph/*.c src/backend/*.c
     src/backend/ref/*.c src/backend/check/*.c src/backend/cpu/*.c)
add_library(hone_engine STATIC ${engine_sources})
target_link_libraries(hone_engine PUBLIC Threads::Threads m ${CMAKE_DL_LIBS})

# Only these files may use an instruction set's flags: which of them runs is decided at start-up.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64|amd64)$")
  set_property(SOURCE src/backend/cpu/avx2.c APPEND PROPERTY COMPILE_OPTIONS -mavx2 -mfma -mf16c -mprfchw)
  set_property(SOURCE src/backend/cpu/avx512.c APPEND PROPERTY COMPILE_OPTIONS -mavx512f -mfma -mprfchw)
  set_property(SOURCE src/backend/cpu/bf16_avx512.c APPEND PROPERTY COMPILE_OPTIONS -mavx512f -mavx512bf16)
  set_property(SOURCE src/backend/cpu/bf16_amx.c APPEND PROPERTY COMPILE_OPTIONS -mamx-tile -mamx-bf16)
  set_property(SOURCE tests/backend/avx512_emulated.c tests/backend/bf16_avx512_emulated.c
               APPEND PROPERTY COMPILE_OPTIONS -O1 -Wno-psabi)
endif()
