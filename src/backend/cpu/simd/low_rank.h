/* An adapter's products that have its rank as one side of the result. They read their wide operand through a
 * small buffer, where dropout is applied, so the dropped input never exists whole. */
#ifndef HONE_BACKEND_CPU_SIMD_LOW_RANK_H
#define HONE_BACKEND_CPU_SIMD_LOW_RANK_H

#include "backend/cpu/simd/functions.h"
#include "backend/cpu/simd/tile.h"

enum {
    PROJECTED_COLS = 768,           /* of a strip that stays in L1 while every rank passes it */
    GATHERED_ROWS = 10 * TILE_ROWS, /* tokens that a gradient takes in at once */
    GATHERED_COLS = 64
};

/* Some rows of an activation, with or without the call's dropout. */
typedef struct token_rows {
    const hone_call *call;
    const hone_tensor *of;
    int64_t row, rows;
    bool drops;
} token_rows;

INLINE bool has_dropout(const hone_call *call) {
    return hone_tensor_exists(&call->in[HONE_ADAPTED_KEYS]);
}

INLINE uint32_t token_stream(const hone_call *call, int64_t row) {
    return dropout_stream_of(call, &call->in[HONE_ADAPTED_KEYS], row, 0);
}

/* Copies columns [col, col + cols), padded to whole vectors, and asks for those `ahead` floats further on. */
static void stage(float *to, int64_t stride, token_rows from, int64_t col, int64_t cols, int64_t ahead) {
    dropout_rule rule = dropout_rule_of(from.call);
    for (int64_t r = 0; r < from.rows; r++, to += stride) {
        const float *x = float_at(from.of, from.row + r, col);
        uint32_t stream = from.drops ? token_stream(from.call, from.row + r) : 0;
        uvec counters = dropout_counters_along(stream, col);
        for (int64_t c = 0; c < cols; c += LANES, counters += LANES * HONE_DROPOUT_STRIDE) {
            vec value = load_some(x + c, cols - c);
            __builtin_prefetch(x + c + ahead, 0, 2);
            store(to + c, from.drops ? value * dropout_factors(rule, counters) : value);
        }
    }
}

/* The sums of the lanes of four vectors. */
INLINE void sum_four(float sums[4], const vec of[4]) {
    vec folded = fold_lanes(fold_lanes(of[0], of[2]), fold_lanes(of[1], of[3]));
    UNROLL
    for (int each = LANES / 4; each > 1; each /= 2)
        folded = fold_lanes(folded, folded);
    UNROLL
    for (int i = 0; i < 4; i++)
        sums[i] = folded[i * (LANES / 4)];
}

enum { DOTS = TILE_ROWS * TILE_VECTORS };

INLINE void dot_step(vec sums[DOTS], const float *const x[TILE_ROWS], const float *const by[TILE_VECTORS],
                     int64_t c, int64_t left) {
    vec factors[TILE_VECTORS];
    UNROLL
    for (int j = 0; j < TILE_VECTORS; j++)
        factors[j] = load_some(by[j] + c, left);
    UNROLL
    for (int r = 0; r < TILE_ROWS; r++) {
        vec row = load_some(x[r] + c, left);
        UNROLL
        for (int j = 0; j < TILE_VECTORS; j++)
            sums[r * TILE_VECTORS + j] = fmadd(row, factors[j], sums[r * TILE_VECTORS + j]);
    }
}

/* dots [TILE_ROWS, TILE_VECTORS] of rows with rows. The lanes run along the sums, so that a full tile of
 * independent chains is at work however small the rank is. Meanwhile it asks for `count` rows of `next`. */
static void dot_tile(float dots[DOTS], const float *const x[TILE_ROWS], const float *const by[TILE_VECTORS],
                     int64_t cols, const float *const next[2]) {
    vec sums[DOTS];
    UNROLL
    for (int i = 0; i < DOTS; i++)
        sums[i] = splat(0);
    int64_t c = 0;
    for (; c + LANES <= cols; c += LANES) {
        __builtin_prefetch(next[0] + c, 0, 2);
        __builtin_prefetch(next[1] + c, 0, 2);
        dot_step(sums, x, by, c, LANES);
    }
    if (c < cols)
        dot_step(sums, x, by, c, cols - c);
    UNROLL
    for (int i = 0; i < DOTS; i += 4)
        sum_four(dots + i, sums + i);
}

/* One piece of the columns. A tile that is short of rows or ranks repeats its last one. */
static void project_piece(const hone_tensor *low, token_rows strip, const hone_tensor *by, int64_t col,
                          int64_t cols) {
    _Alignas(LINE_BYTES) float staged[TILE_ROWS * PROJECTED_COLS];
    const float *x[TILE_ROWS], *factors[TILE_VECTORS];
    if (strip.drops)
        stage(staged, cols + (-cols & (LANES - 1)), strip, col, cols, 0);
    for (int64_t r = 0; r < TILE_ROWS; r++) {
        int64_t last = hone_min(r, strip.rows - 1);
        x[r] = strip.drops ? staged + last * hone_round_up(cols, LANES)
                           : float_at(strip.of, strip.row + last, col);
    }
    for (int64_t first = 0, ahead = 0; first < by->rows; first += TILE_VECTORS, ahead += 2) {
        const float *next[2];
        float dots[DOTS], scale = strip.call->attributes.scale;
        for (int j = 0; j < TILE_VECTORS; j++)
            factors[j] = float_at(by, hone_min(first + j, by->rows - 1), col);
        for (int i = 0; i < 2; i++)
            next[i] = float_at(
                strip.of,
                hone_min(strip.row + TILE_ROWS + hone_min(ahead + i, TILE_ROWS - 1), strip.of->rows - 1),
                col);
        dot_tile(dots, x, factors, cols, next);
        int64_t ranks = hone_min(TILE_VECTORS, by->rows - first);
        for (int64_t r = 0; r < strip.rows; r++) {
            float *to = float_at(low, strip.row + r, first);
            for (int64_t j = 0; j < ranks; j++)
                to[j] = (col ? to[j] : 0) + scale * dots[r * TILE_VECTORS + j];
        }
    }
}

/* Those rows of low [T, r] = the call's scale * tokens by^T, with by [r, cols]. */
static void project(const hone_tensor *low, token_rows tokens, const hone_tensor *by) {
    int64_t cols = tokens.of->cols, end = tokens.row + tokens.rows;
    int64_t piece = hone_round_up(hone_divide_up(cols, hone_divide_up(cols, PROJECTED_COLS)), LINE_FLOATS);
    for (token_rows strip = tokens; strip.row < end; strip.row += TILE_ROWS) {
        strip.rows = hone_min(TILE_ROWS, end - strip.row);
        for (int64_t col = 0; col < cols; col += piece)
            project_piece(low, strip, by, col, hone_min(piece, cols - col));
    }
}

/* These columns of sums [r, cols] += low^T tokens, for at most GATHERED_ROWS tokens and those rows of
 * low [T, r]. The rows of `sums` are whole vectors. */
static void gather_gradient(const hone_tensor *sums, const hone_tensor *low, token_rows tokens,
                            interval columns) {
    _Alignas(LINE_BYTES) float staged[GATHERED_ROWS * GATHERED_COLS];
    for (int64_t col = columns.first; col < columns.end; col += GATHERED_COLS) {
        int64_t cols = hone_min(GATHERED_COLS, columns.end - col);
        stage(staged, GATHERED_COLS, tokens, col, cols, GATHERED_COLS);
        multiply_small(&(product){.c = float_at(sums, 0, col),
                                  .start = float_at(sums, 0, col),
                                  .c_stride = sums->stride,
                                  .start_stride = sums->stride,
                                  .a = float_at(low, tokens.row, 0),
                                  .a_stride = 1,
                                  .a_step = low->stride,
                                  .b = staged,
                                  .b_stride = GATHERED_COLS,
                                  .rows = low->cols,
                                  .cols = hone_round_up(cols, LANES),
                                  .depth = tokens.rows},
                       NULL);
    }
}

#endif
