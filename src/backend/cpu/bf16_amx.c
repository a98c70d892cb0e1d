/* The bf16 unit for AMX. Tiles 0 to 3 are the quarters of the sums, 4 and 5 the halves of A, and 6 and 7
 * those of B. The tests include this file over an emulation of the intrinsics, under another name. */
#include "backend/cpu/bf16.h"

#if defined(__x86_64__)
#ifndef UNIT
#include <immintrin.h>
#define UNIT hone_amx_unit
#endif

enum { HALF = HONE_BF16_SIDE / 2, ROW_BYTES = HONE_BF16_SIDE * sizeof(uint32_t), LINES_PER_STEP = 8 };

/* Constant, since GCC 12 takes LDTILECFG to read only 8 bytes, and would drop stores to the rest. */
static const struct {
    _Alignas(64) uint8_t palette;
    uint8_t start_row, reserved[14];
    uint16_t row_bytes[16];
    uint8_t rows[16];
} SHAPES = {
    .palette = 1, .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64}, .rows = {16, 16, 16, 16, 16, 16, 16, 16}};

static void begin(void) {
    _tile_loadconfig(&SHAPES);
}

static void end(void) {
    _tile_release();
}

static void multiply(float *sums, const uint32_t *a, const uint32_t *b, int64_t pairs, prefetcher *ahead) {
    int64_t a_bytes = pairs * (int64_t)sizeof *a;
    _tile_zero(0);
    _tile_zero(1);
    _tile_zero(2);
    _tile_zero(3);
    for (int64_t k = 0; k < pairs; k += HONE_BF16_PAIR_STEP) {
        for (int line = 0; line < LINES_PER_STEP; line++)
            prefetch_line(ahead);
        _tile_loadd(4, a + k, a_bytes);
        _tile_loadd(6, b + k * HONE_BF16_SIDE, ROW_BYTES);
        _tile_dpbf16ps(0, 4, 6);
        _tile_loadd(7, b + k * HONE_BF16_SIDE + HALF, ROW_BYTES);
        _tile_dpbf16ps(1, 4, 7);
        _tile_loadd(5, a + HALF * pairs + k, a_bytes);
        _tile_dpbf16ps(2, 5, 6);
        _tile_dpbf16ps(3, 5, 7);
    }
    _tile_stored(0, sums, ROW_BYTES);
    _tile_stored(1, sums + HALF, ROW_BYTES);
    _tile_stored(2, sums + HALF * HONE_BF16_SIDE, ROW_BYTES);
    _tile_stored(3, sums + HALF * HONE_BF16_SIDE + HALF, ROW_BYTES);
}

const hone_bf16_unit UNIT = {.name = "amx", .begin = begin, .end = end, .multiply = multiply};
#endif
