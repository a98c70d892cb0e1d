/* The micro-kernel under every product.
 *
 * A tile of C stays in registers. Each step loads one row of B as vectors and broadcasts single elements
 * of A, so A may have any strides, and only B needs rows that are padded to whole vectors. */
#ifndef HONE_BACKEND_CPU_SIMD_TILE_H
#define HONE_BACKEND_CPU_SIMD_TILE_H

#include "backend/cpu/simd/prefetch.h"

enum { TILE_ROWS = 6, TILE_COLS = TILE_VECTORS * LANES };
enum { MOST_DEPTH = 384 }; /* of a slice of a large product */

/* C = A B + START?. START may be C. */
typedef struct product {
    float *c;
    const float *a, *b, *start;
    int64_t c_stride, a_stride, b_stride, start_stride; /* between rows */
    int64_t a_step;                                     /* between A's columns */
    int64_t rows, cols, depth;
} product;

INLINE void multiply_step(vec sums[TILE_ROWS][TILE_VECTORS], const float *const a[TILE_ROWS], int64_t k,
                          const float *b, const int rows, const int vectors) {
    vec row[TILE_VECTORS];
    UNROLL
    for (int v = 0; v < vectors; v++)
        row[v] = load(b + v * LANES);
    UNROLL
    for (int r = 0; r < rows; r++) {
        vec element = splat(a[r][k]);
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = fmadd(element, row[v], sums[r][v]);
    }
}

/* The tile of C at column `col`, from `b`. */
INLINE void multiply_fixed(const product *p, const float *b, int64_t col, const int rows, const int vectors,
                           prefetcher *ahead) {
    vec sums[TILE_ROWS][TILE_VECTORS];
    const float *a[TILE_ROWS];
    UNROLL
    for (int r = 0; r < rows; r++) {
        a[r] = p->a + r * p->a_stride;
        UNROLL
        for (int v = 0; v < vectors; v++)
            sums[r][v] = splat(0);
    }
    const int64_t a_step = p->a_step, b_stride = ahead ? TILE_COLS : p->b_stride, end = p->depth * a_step;
    const int64_t gap = ahead ? ahead->gap * a_step : 0;
    for (int64_t k = 0; k != end;) {
        int64_t pause = ahead && prefetch_line(ahead) ? hone_min(k + gap, end) : end;
        do {
            multiply_step(sums, a, k, b, rows, vectors);
            k += a_step;
            b += b_stride;
        } while (k != pause);
    }
    const int64_t c_stride = p->c_stride, start_stride = p->start_stride;
    if (p->start) {
        const float *start = p->start + col;
        UNROLL
        for (int r = 0; r < rows; r++, start += start_stride) {
            UNROLL
            for (int v = 0; v < vectors; v++)
                sums[r][v] += load(start + v * LANES);
        }
    }
    float *c = p->c + col;
    UNROLL
    for (int r = 0; r < rows; r++, c += c_stride) {
        UNROLL
        for (int v = 0; v < vectors; v++)
            store(c + v * LANES, sums[r][v]);
    }
}

#if TILE_VECTORS == 2
#define EACH_WIDTH(f, rows) f(rows, 1) f(rows, 2)
#else
#define EACH_WIDTH(f, rows) f(rows, 1) f(rows, 2) f(rows, 3) f(rows, 4)
#endif
#define EACH_TILE(f)                                                                                         \
    EACH_WIDTH(f, 1) EACH_WIDTH(f, 2) EACH_WIDTH(f, 3) EACH_WIDTH(f, 4) EACH_WIDTH(f, 5) EACH_WIDTH(f, 6)
#define DEFINE_TILE(rows, vectors)                                                                           \
    static void multiply_##rows##x##vectors(const product *p) {                                              \
        multiply_fixed(p, p->b, 0, rows, vectors, NULL);                                                     \
    }
#define NAME_TILE(rows, vectors) multiply_##rows##x##vectors,

EACH_TILE(DEFINE_TILE)

static void (*const TILE_KERNELS[TILE_ROWS * TILE_VECTORS])(const product *) = {EACH_TILE(NAME_TILE)};

/* Whole tiles side by side, with B in panels of [depth, TILE_COLS]. */
static __attribute__((noinline)) void multiply_panels(const product *p, int64_t panels, prefetcher *ahead) {
    if (!ahead)
        __builtin_unreachable();
    for (int64_t col = 0; col < panels * TILE_COLS; col += TILE_COLS)
        multiply_fixed(p, p->b + col * p->depth, col, TILE_ROWS, TILE_VECTORS, ahead);
}

INLINE void multiply_whole_vectors(const product *p) {
    TILE_KERNELS[(p->rows - 1) * TILE_VECTORS + (p->cols - 1) / LANES](p);
}

static void multiply_ragged(const product *p) {
    float sums[TILE_ROWS * TILE_COLS];
    product whole = *p;
    whole.c = sums;
    whole.c_stride = TILE_COLS;
    whole.start = NULL;
    multiply_whole_vectors(&whole);
    for (int64_t r = 0; r < p->rows; r++)
        for (int64_t c = 0; c < p->cols; c += LANES) {
            vec start = p->start ? load_some(p->start + r * p->start_stride + c, p->cols - c) : splat(0);
            store_some(p->c + r * p->c_stride + c, load(sums + r * TILE_COLS + c) + start, p->cols - c);
        }
}

/* For at most TILE_ROWS x TILE_COLS. */
INLINE void multiply_tile(const product *p) {
    if (p->cols % LANES == 0)
        multiply_whole_vectors(p);
    else
        multiply_ragged(p);
}

/* For any size whose operands are already in cache. Before each tile, it asks for a few lines of `ahead`, if
 * that is not NULL. */
static void multiply_small(const product *p, prefetcher *ahead) {
    enum { LINES_PER_TILE = 8 };
    product tile = *p;
    for (int64_t col = 0; col < p->cols; col += TILE_COLS) {
        tile.cols = hone_min(TILE_COLS, p->cols - col);
        tile.b = p->b + col;
        for (int64_t row = 0; row < p->rows; row += tile.rows) {
            /* A tile of one or two rows has too few sums to hide their latency, so the last two share. */
            int64_t left = p->rows - row;
            tile.rows = left >= 2 * TILE_ROWS ? TILE_ROWS : left > TILE_ROWS ? left / 2 : left;
            tile.a = p->a + row * p->a_stride;
            tile.c = p->c + row * p->c_stride + col;
            tile.start = p->start ? p->start + row * p->start_stride + col : NULL;
            for (int line = 0; ahead && line < LINES_PER_TILE; line++)
                prefetch_line(ahead);
            multiply_tile(&tile);
        }
    }
}

/* The tile's arithmetic with no loads: the most that any product could reach. */
static double spin(int64_t rounds) {
    enum { CHAINS = TILE_ROWS * TILE_VECTORS };
    volatile float opaque = 0.5f;
    vec sums[CHAINS], half = splat(opaque), total = half;
    UNROLL
    for (int i = 0; i < CHAINS; i++)
        sums[i] = splat(opaque);
    for (int64_t round = 0; round < rounds; round++) {
        UNROLL
        for (int i = 0; i < CHAINS; i++)
            sums[i] = fmadd(sums[i], half, half);
    }
    UNROLL
    for (int i = 0; i < CHAINS; i++)
        total += sums[i];
    opaque = sum_lanes(total);
    return 2.0 * LANES * CHAINS * (double)rounds;
}

#endif
