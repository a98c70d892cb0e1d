/* The bf16 unit for AVX-512 BF16: eight rows at a time, in sixteen registers. The tests include this file
 * over an emulation of the intrinsics, under another name. */
#include "backend/cpu/bf16.h"

#if defined(__x86_64__)
#ifndef UNIT
#include <immintrin.h>
#define UNIT hone_avx512_bf16_unit
#endif

enum { ROWS = 8, LANES = 16 };

static void multiply_rows(float *sums, const uint32_t *a, const uint32_t *b, int64_t pairs,
                          prefetcher *ahead) {
    __m512 left[ROWS], right[ROWS];
#pragma GCC unroll 8
    for (int r = 0; r < ROWS; r++)
        left[r] = right[r] = _mm512_setzero_ps();
    for (int64_t k = 0; k < pairs; k++, b += HONE_BF16_SIDE) {
        prefetch_line(ahead);
        __m512bh first = (__m512bh)_mm512_loadu_si512(b), second = (__m512bh)_mm512_loadu_si512(b + LANES);
#pragma GCC unroll 8
        for (int r = 0; r < ROWS; r++) {
            __m512bh pair = (__m512bh)_mm512_set1_epi32((int32_t)a[r * pairs + k]);
            left[r] = _mm512_dpbf16_ps(left[r], pair, first);
            right[r] = _mm512_dpbf16_ps(right[r], pair, second);
        }
    }
#pragma GCC unroll 8
    for (int r = 0; r < ROWS; r++) {
        _mm512_storeu_ps(sums + r * HONE_BF16_SIDE, left[r]);
        _mm512_storeu_ps(sums + r * HONE_BF16_SIDE + LANES, right[r]);
    }
}

static void multiply(float *sums, const uint32_t *a, const uint32_t *b, int64_t pairs, prefetcher *ahead) {
    for (int row = 0; row < HONE_BF16_SIDE; row += ROWS)
        multiply_rows(sums + row * HONE_BF16_SIDE, a + row * pairs, b, pairs, ahead);
}

const hone_bf16_unit UNIT = {.name = "avx512", .multiply = multiply};
#endif
