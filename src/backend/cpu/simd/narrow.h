/* MATMUL and the adapted ops with their large product on a bf16 unit. Its factors are rounded while they are
 * packed; sums, results and the adapter's own products stay in fp32. Blocks and slices are MATMUL's.
 *
 * A word pairs element k of the depth with element k + 16, so packing needs no shuffle. */
#ifndef HONE_BACKEND_CPU_SIMD_NARROW_H
#define HONE_BACKEND_CPU_SIMD_NARROW_H

#include "backend/cpu/simd/adapted_grad.h"

enum {
    SIDE = HONE_BF16_SIDE,
    PAIR_GAP = HONE_BF16_PAIR_STEP,
    MOST_PAIRS = MOST_DEPTH / 2,
    SQUARE_FLOATS = SIDE * SIDE
};

/* The start of a worker's scratch. The panels of B follow, and then those of UP or DOWN. */
typedef struct narrow_space {
    float wide[SIDE * MOST_DEPTH];
    uint32_t a[SIDE * MOST_PAIRS], second_a[SIDE * MOST_PAIRS];
    float base[SQUARE_FLOATS], second[SQUARE_FLOATS], low[SQUARE_FLOATS];
} narrow_space;

typedef struct narrow_job {
    const hone_bf16_unit *unit;
    adapted_job of; /* for a MATMUL, `call` and `frozen` are the same */
} narrow_job;

typedef struct narrow_part {
    const narrow_job *job;
    matmul_part part;
    int64_t pairs;
    narrow_space *space;
    uint32_t *panels;
    float *rank_panels;
} narrow_part;

INLINE int64_t narrow_rank(const hone_call *call) {
    return call->kind == HONE_OP_MATMUL ? 0 : rank_of(call);
}

/* Whether W also meets X', or (g - 1) DY. */
INLINE bool has_second_factor(const hone_call *call) {
    return call->kind == HONE_OP_ADAPTED ? uses_w_twice(call)
                                         : call->kind == HONE_OP_ADAPTED_GRAD && is_dora(call);
}

static int64_t narrow_worker_floats(const hone_cpu *cpu, const hone_call *call, int64_t cols) {
    int64_t col_floats = MOST_PAIRS + narrow_rank(call);
    int64_t widest = hone_min(cols, hone_max(TILE_COLS, packed_b_floats(cpu) / col_floats));
    return (int64_t)(sizeof(narrow_space) / sizeof(float)) + hone_round_up(widest, SIDE) * col_floats;
}

/* To the nearest bf16, ties to even, in each lane's upper half. */
INLINE uvec round_to_bf16(vec x) {
    uvec bits = (uvec)x, rounded = bits + 0x7fff + (bits >> 16 & 1);
    return (uvec)choose((ivec)magnitude(x) > (ivec)splat(INFINITY), splat(NAN), (vec)rounded) & 0xffff0000u;
}

INLINE void store_pairs(uint32_t *to, const float *first, const float *second, int count) {
    for (int i = 0; i < count; i += LANES)
        store((float *)to + i, (vec)(round_to_bf16(load(first + i)) >> 16 | round_to_bf16(load(second + i))));
}

/* From `wide` [depth, SIDE]. */
static void pair_rows(uint32_t *to, const narrow_part *own) {
    float *wide = own->space->wide;
    memset(wide + own->part.depth * SIDE, 0,
           (size_t)(2 * own->pairs - own->part.depth) * SIDE * sizeof *wide);
    for (int64_t k = 0; k < own->pairs; k += PAIR_GAP)
        store_pairs(to + k * SIDE, wide + 2 * k * SIDE, wide + (2 * k + PAIR_GAP) * SIDE, PAIR_GAP * SIDE);
}

/* From `wide` [rows, MOST_DEPTH]. */
static void pair_columns(uint32_t *to, const narrow_part *own, int64_t rows) {
    for (int64_t r = 0; r < rows; r++, to += own->pairs) {
        float *wide = own->space->wide + r * MOST_DEPTH;
        memset(wide + own->part.depth, 0, (size_t)(2 * own->pairs - own->part.depth) * sizeof *wide);
        for (int64_t k = 0; k < own->pairs; k += PAIR_GAP)
            store_pairs(to + k, wide + 2 * k, wide + 2 * k + PAIR_GAP, PAIR_GAP);
    }
}

static void pack_narrow_panel(const narrow_part *own, int64_t col) {
    const hone_call *call = own->job->of.call, *frozen = &own->job->of.frozen;
    int64_t rank = own->part.is_last ? narrow_rank(call) : 0;
    matmul_part panel = columns_of(&own->part, col, SIDE);
    (frozen->attributes.transpose_b ? transpose_padded : copy_padded)(own->space->wide, SIDE,
                                                                      b_region(frozen, &panel));
    pair_rows(own->panels + col * own->pairs, own);
    if (rank && call->kind == HONE_OP_ADAPTED)
        transpose_padded(own->rank_panels + col * rank, SIDE,
                         region_of(&call->in[HONE_ADAPTED_UP], panel.col, 0, panel.cols, rank));
    else if (rank)
        copy_padded(own->rank_panels + col * rank, SIDE,
                    region_of(&call->in[HONE_ADAPTED_DOWN], 0, panel.col, rank, panel.cols));
}

static void pack_narrow_strip(const narrow_part *own, int64_t row, int64_t rows) {
    const adapted_job *job = &own->job->of;
    const matmul_part *part = &own->part;
    float *wide = own->space->wide;
    (job->frozen.attributes.transpose_a ? transpose_padded : copy_padded)(
        wide, MOST_DEPTH, a_region(&job->frozen, part, row, rows));
    pair_columns(own->space->a, own, rows);
    if (!has_second_factor(job->call))
        return;
    if (job->call->kind == HONE_OP_ADAPTED)
        stage(wide, MOST_DEPTH, (token_rows){job->call, &job->call->in[HONE_X], row, rows, true},
              part->first_k, part->depth, 0);
    else
        for (float *dy = wide; dy < wide + rows * MOST_DEPTH; dy += MOST_DEPTH)
            for (int64_t n = 0; n < part->depth; n += LANES)
                store(dy + n, load(dy + n) * (load(job->gains + part->first_k + n) - 1));
    pair_columns(own->space->second_a, own, rows);
}

/* The adapter's term of a square: `start` (or NULL), plus in the last slice the rank's product. */
static const float *add_rank(const narrow_part *own, const float *start, int64_t row, int64_t col,
                             const product *to) {
    const hone_tensor *low = &own->job->of.low;
    if (!own->part.is_last)
        return start;
    multiply_small(&(product){.c = own->space->low,
                              .a = float_at(low, row, 0),
                              .b = own->rank_panels + col * low->cols,
                              .start = start,
                              .c_stride = SIDE,
                              .a_stride = low->stride,
                              .b_stride = SIDE,
                              .start_stride = SIDE,
                              .a_step = 1,
                              .rows = to->rows,
                              .cols = hone_round_up(to->cols, LANES),
                              .depth = low->cols},
                   NULL);
    return own->space->low;
}

/* `base` becomes this slice's share of Y, and DIRECTION gets its own. */
static void join_dora(const narrow_part *own, int64_t row, int64_t col, const product *to) {
    const hone_call *call = own->job->of.call;
    float *base = own->space->base;
    const float *kept = has_dropout(call) ? own->space->second : base,
                *adapted = add_rank(own, kept, row, col, to),
                *gains = own->job->of.gains + own->part.col + col;
    for (int64_t r = 0; r < to->rows; r++) {
        float *direction = optional_at(&call->out[HONE_ADAPTED_DIRECTION], row + r, own->part.col + col);
        for (int64_t c = 0, at = r * SIDE; c < to->cols; c += LANES, at += LANES) {
            vec share = load(adapted + at);
            store(base + at, fmadd(load(gains + c), share, load(base + at) - load(kept + at)));
            if (direction)
                store_some(direction + c,
                           own->part.is_first ? share : share + load_some(direction + c, to->cols - c),
                           to->cols - c);
        }
    }
}

/* `base` becomes this slice's share of DX. */
static void join_gradient(const narrow_part *own, int64_t row, int64_t col, const product *to) {
    const hone_call *call = own->job->of.call;
    const float *terms = add_rank(own, is_dora(call) ? own->space->second : NULL, row, col, to);
    dropout_rule rule = dropout_rule_of(call);
    for (int64_t r = 0; terms && r < to->rows; r++) {
        uvec counters =
            dropout_counters_along(has_dropout(call) ? token_stream(call, row + r) : 0, own->part.col + col);
        for (int64_t at = r * SIDE; at < r * SIDE + to->cols;
             at += LANES, counters += LANES * HONE_DROPOUT_STRIDE)
            store(own->space->base + at,
                  fmadd(load(terms + at), has_dropout(call) ? dropout_factors(rule, counters) : splat(1),
                        load(own->space->base + at)));
    }
}

/* What a square asks for while it multiplies: its results, the next panel of B until all are packed, and its
 * share of the next strip of A. */
static void prefetch_around(prefetcher *ahead, const narrow_part *own, int64_t row, int64_t col) {
    const hone_call *frozen = &own->job->of.frozen;
    const matmul_part *part = &own->part;
    matmul_part square = columns_of(part, col, SIDE), next = columns_of(part, col + SIDE, SIDE);
    clear_prefetcher(ahead);
    prefetch_results(ahead, frozen, &square, row, SIDE);
    if (row == part->row && next.cols > 0)
        prefetch_to_read(ahead, b_region(frozen, &next));
    prefetch_to_read(ahead, share_of(a_region(frozen, part, row + SIDE, SIDE), col / SIDE,
                                     hone_divide_up(part->cols, SIDE)));
}

/* `to` says where the square at `row`, and at `col` within the block, goes and starts from. */
static void make_square(const narrow_part *own, int64_t row, int64_t col, const product *to) {
    const hone_call *call = own->job->of.call;
    narrow_space *space = own->space;
    const float *sums = space->base;
    prefetcher ahead;
    prefetch_around(&ahead, own, row, col);
    own->job->unit->multiply(space->base, space->a, own->panels + col * own->pairs, own->pairs, &ahead);
    if (has_second_factor(call))
        own->job->unit->multiply(space->second, space->second_a, own->panels + col * own->pairs, own->pairs,
                                 &ahead);
    if (call->kind == HONE_OP_ADAPTED_GRAD)
        join_gradient(own, row, col, to);
    else if (call->kind == HONE_OP_ADAPTED && is_dora(call))
        join_dora(own, row, col, to);
    else if (call->kind == HONE_OP_ADAPTED)
        sums = add_rank(own, sums, row, col, to);
    for (int64_t r = 0; r < to->rows; r++)
        for (int64_t c = 0; c < to->cols; c += LANES) {
            vec start =
                to->start ? load_some(to->start + r * to->start_stride + col + c, to->cols - c) : splat(0);
            store_some(to->c + r * to->c_stride + col + c, load(sums + r * SIDE + c) + start, to->cols - c);
        }
}

static void multiply_narrow_part(const narrow_part *own) {
    const hone_call *frozen = &own->job->of.frozen;
    const matmul_part *part = &own->part;
    for (int64_t row = part->row; row < part->row + part->rows; row += SIDE) {
        product to = {.rows = hone_min(SIDE, part->row + part->rows - row)};
        aim_strip(&to, frozen, part, row);
        pack_narrow_strip(own, row, to.rows);
        for (int64_t col = 0; col < part->cols; col += SIDE) {
            to.cols = hone_min(SIDE, part->cols - col);
            if (row == part->row)
                pack_narrow_panel(own, col);
            make_square(own, row, col, &to);
        }
        for (int64_t r = 0; r < to.rows && part->is_last; r++)
            finish_row(frozen, row + r, part->col, part->cols);
    }
}

static void narrow_block(const void *context, int64_t block, int64_t end, int worker) {
    (void)end;
    const narrow_job *job = context;
    narrow_part own = {.job = job};
    own.space = (narrow_space *)((float *)job->of.call->scratch + worker * job->of.grid.worker_floats);
    own.panels = (uint32_t *)(own.space + 1);
    if (job->unit->begin)
        job->unit->begin();
    for (int64_t slice = 0; slice < job->of.grid.slices; slice++) {
        own.part = part_of(&job->of.grid, block, slice);
        own.pairs = hone_round_up(own.part.depth, 2 * PAIR_GAP) / 2;
        own.rank_panels = (float *)own.panels + hone_round_up(own.part.cols, SIDE) * own.pairs;
        multiply_narrow_part(&own);
    }
    if (job->unit->end)
        job->unit->end();
}

static void run_narrow(const hone_cpu *cpu, const adapted_job *of) {
    narrow_job job = {cpu->bf16_unit, *of};
    matmul_job *grid = &job.of.grid;
    *grid = grid_for(&job.of.frozen, narrow_worker_floats(cpu, of->call, of->frozen.out[HONE_Y].cols));
    choose_blocks(grid, cpu, MOST_PAIRS + narrow_rank(of->call));
    hone_cpu_share(cpu, grid->row_blocks * grid->col_blocks, 1, narrow_block, &job);
}

static int64_t narrow_panel_floats(const hone_cpu *cpu, const hone_call *call) {
    const hone_tensor *result = call->kind == HONE_OP_ADAPTED_GRAD ? &call->in[HONE_X] : &call->out[HONE_Y];
    return cpu->workers * narrow_worker_floats(cpu, call, result->cols);
}

static size_t narrow_scratch_bytes(const hone_cpu *cpu, const hone_call *call) {
    int64_t panels = narrow_panel_floats(cpu, call);
    return sizeof(float) * (size_t)(call->kind == HONE_OP_MATMUL ? panels
                                    : call->kind == HONE_OP_ADAPTED
                                        ? panels + gains_floats(call)
                                        : lay_out_gradient(cpu, call, panels).end);
}

static void run_narrow_matmul(const hone_cpu *cpu, const hone_call *call) {
    if (call->out[HONE_Y].rows > 0)
        run_narrow(cpu, &(adapted_job){.call = call, .frozen = *call});
}

static void run_narrow_adapted(const hone_cpu *cpu, const hone_call *call) {
    if (call->in[HONE_X].rows == 0)
        return;
    adapted_job job = begin_adapted(cpu, call, narrow_panel_floats(cpu, call));
    job.frozen.in[HONE_MATMUL_BIAS] = call->in[HONE_ADAPTED_BIAS];
    run_narrow(cpu, &job);
}

static void run_narrow_adapted_grad(const hone_cpu *cpu, const hone_call *call) {
    if (call->in[HONE_X].rows == 0)
        return;
    adapted_job job = differentiate_adapter(cpu, call, narrow_panel_floats(cpu, call));
    if (hone_tensor_exists(&call->out[HONE_ADAPTED_DX]))
        run_narrow(cpu, &job);
}

#endif
