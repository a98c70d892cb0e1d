/* The layouts in which the micro-kernel reads the operands of a large product. */
#ifndef HONE_BACKEND_CPU_SIMD_PACKING_H
#define HONE_BACKEND_CPU_SIMD_PACKING_H

#include "backend/cpu/simd/blocks.h"

enum {
    CHUNK_ROWS = 8 * TILE_ROWS, /* of a transposed A, packed at once: whole cache lines */
    STRIP_STEP = 8              /* TILE_ROWS, padded to what one move copies */
};

INLINE void copy_panels_as(float *packed, int64_t depth, region from, int64_t cols, hone_dtype dtype) {
    for (int64_t k = 0; k < from.rows; k++)
        for (int64_t c = 0; c < cols; c += TILE_COLS) {
            UNROLL
            for (int v = 0; v < TILE_COLS; v += LANES)
                store(packed + c * depth + k * TILE_COLS + v, load_at(&from, k, c + v, dtype));
        }
}

/* The part's steps of B, into panels of [depth, TILE_COLS] that may be deeper than the part. */
static void pack_steps(float *packed, int64_t depth, const hone_tensor *b, bool transposed,
                       const matmul_part *part) {
    int64_t c = 0;
    if (!transposed) {
        region from = region_of(b, part->first_k, part->col, part->depth, part->cols);
        c = vector_cols(&from) / TILE_COLS * TILE_COLS;
        WITH_STORED_TYPE(from.dtype, copy_panels_as, packed, depth, from, c);
    }
    for (; c < part->cols; c += TILE_COLS) {
        int64_t cols = hone_min(TILE_COLS, part->cols - c);
        if (transposed)
            transpose_padded(packed + c * depth, TILE_COLS,
                             region_of(b, part->col + c, part->first_k, cols, part->depth));
        else
            copy_padded(packed + c * depth, TILE_COLS,
                        region_of(b, part->first_k, part->col + c, part->depth, cols));
    }
}

static void pack_b(float *packed, const hone_tensor *b, bool transposed, const matmul_part *part) {
    pack_steps(packed, part->depth, b, transposed, part);
}

/* A transposed A is packed: where it lies, it would give a tile a new cache line at every step. */
static int64_t packed_a_floats(const hone_call *call) {
    int64_t depth = hone_round_up(hone_min(depth_of(call), most_depth_of(call)), LINE_FLOATS);
    return call->attributes.transpose_a ? CHUNK_ROWS / TILE_ROWS * STRIP_STEP * depth : 0;
}

/* From A stored as [depth, rows], into strips of [depth, STRIP_STEP]. The stored rows go on for `readable`
 * columns, which may be more than the region's. */
static void pack_a(float *packed, region from, int64_t readable) {
    typedef float step __attribute__((vector_size(STRIP_STEP * sizeof(float)), aligned(1), may_alias));
    enum { STEPS_AT_ONCE = 8 };
    for (int64_t first = 0; first < from.rows; first += STEPS_AT_ONCE) {
        int64_t steps = hone_min(STEPS_AT_ONCE, from.rows - first);
        float *to = packed + first * STRIP_STEP;
        for (int64_t r = 0; r < from.cols; r += TILE_ROWS, to += from.rows * STRIP_STEP) {
            const char *row = from.data + first * from.stride_bytes + r * (int64_t)sizeof(float);
            if (steps == STEPS_AT_ONCE && r + STRIP_STEP <= readable) {
                UNROLL
                for (int k = 0; k < STEPS_AT_ONCE; k++)
                    *(step *)(to + k * STRIP_STEP) = *(const step *)(row + k * from.stride_bytes);
                continue;
            }
            for (int64_t k = 0; k < steps; k++, row += from.stride_bytes) {
                UNROLL
                for (int i = 0; i < TILE_ROWS; i++)
                    if (r + i < from.cols)
                        to[k * STRIP_STEP + i] = ((const float *)row)[i];
            }
        }
    }
}

#endif
