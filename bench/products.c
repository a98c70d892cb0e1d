/* Times hone's fp32 matrix product against oneDNN, OpenBLAS and BLIS, at the shapes of training. The
 * libraries are loaded if they are there; on Debian they are libdnnl2, libopenblas0-openmp and
 * libblis4-openmp. */
#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "backend/backend.h"
#include "base/clock.h"
#include "base/memory.h"
#include "hardware/host.h"
#include "metrics/ranking.h"

/* Weights move through their pool from call to call, as a model's layers do, so they are not found in cache.
 */
enum { WEIGHT_FLOATS = 48 << 20, TOKEN_FLOATS = 12 << 20, SCRATCH_BYTES = 64 << 20, ROUNDS = 21, RUNS = 2 };
static const double LEAST_SECONDS = 0.015;
enum { FORWARD, INPUT_GRADIENT, WEIGHT_GRADIENT, PASSES };
enum { HONE, ONEDNN, OPENBLAS, BLIS, SIDES };

typedef int (*row_major_product)(char, char, int64_t, int64_t, int64_t, float, const float *, int64_t,
                                 const float *, int64_t, float, float *, int64_t);
typedef void (*fortran_product)(const char *, const char *, const int *, const int *, const int *,
                                const float *, const float *, const int *, const float *, const int *,
                                const float *, float *, const int *);

typedef struct contest {
    hone_backend *backend;
    void *functions[SIDES];
    float *weights;
    int64_t weight_at;
    hone_error error;
} contest;

static void run_library(const contest *sides, int side, const hone_call *call) {
    const hone_tensor *a = &call->in[HONE_MATMUL_A], *b = &call->in[HONE_MATMUL_B], *y = &call->out[HONE_Y];
    const char *turn_a = call->attributes.transpose_a ? "T" : "N",
               *turn_b = call->attributes.transpose_b ? "T" : "N";
    int m = (int)y->rows, n = (int)y->cols, k = (int)(call->attributes.transpose_a ? a->rows : a->cols);
    int a_stride = (int)a->stride, b_stride = (int)b->stride;
    if (side == ONEDNN)
        ((row_major_product)sides->functions[side])(*turn_a, *turn_b, m, n, k, 1, a->data, a_stride, b->data,
                                                    b_stride, 0, y->data, n);
    else /* column-major, so it makes the transpose */
        ((fortran_product)sides->functions[side])(turn_b, turn_a, &n, &m, &k, &(float){1}, b->data, &b_stride,
                                                  a->data, &a_stride, &(float){0}, y->data, &n);
}

/* Lowers *best to the quickest of a few runs. The pause lets the last side's threads stop spinning. Cores
 * take longer to wake than a small product takes to run, so the runs go on for some milliseconds. */
static hone_status time_side(contest *sides, double *best, int side, hone_call *call) {
    hone_tensor *weight = call->attributes.transpose_a ? &call->out[HONE_Y] : &call->in[HONE_MATMUL_B];
    int64_t floats = weight->rows * weight->cols;
    nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL);
    double end = hone_clock_seconds() + LEAST_SECONDS;
    for (int run = 0; run < RUNS || hone_clock_seconds() < end; run++) {
        sides->weight_at = sides->weight_at + 2 * floats > WEIGHT_FLOATS ? 0 : sides->weight_at + floats;
        weight->data = sides->weights + sides->weight_at;
        double start = hone_clock_seconds();
        if (side == HONE)
            HONE_TRY(sides->backend->run(sides->backend, call, 1, 0, &sides->error));
        else
            run_library(sides, side, call);
        *best = fmin(*best, hone_clock_seconds() - start);
    }
    return HONE_OK;
}

typedef struct layer {
    int tokens, inputs, outputs;
    double seconds[PASSES][SIDES][ROUNDS];
} layer;

static hone_status time_layer(contest *sides, layer *own, int round) {
    float *factors = sides->weights + WEIGHT_FLOATS, *results = factors + 2 * TOKEN_FLOATS;
    hone_tensor x = {factors, own->tokens, own->inputs, own->inputs, HONE_F32},
                w = {NULL, own->outputs, own->inputs, own->inputs, HONE_F32},
                y = {factors + TOKEN_FLOATS, own->tokens, own->outputs, own->outputs, HONE_F32};
    hone_call calls[PASSES] = {
        [FORWARD] = {.in = {x, w}, .out = {y}, .attributes.transpose_b = true},
        [INPUT_GRADIENT] = {.in = {y, w}, .out = {x}},
        [WEIGHT_GRADIENT] = {.in = {y, x}, .out = {w}, .attributes.transpose_a = true}};
    for (int pass = 0; pass < PASSES; pass++) {
        hone_call *call = &calls[pass];
        call->kind = HONE_OP_MATMUL;
        call->out[HONE_Y].data = results;
        call->scratch = results + TOKEN_FLOATS;
        call->scratch_bytes = SCRATCH_BYTES;
        for (int turn = 0; turn < SIDES; turn++) {
            int side = (turn + round) % SIDES;
            own->seconds[pass][side][round] = INFINITY;
            if (side == HONE || sides->functions[side])
                HONE_TRY(time_side(sides, &own->seconds[pass][side][round], side, call));
        }
    }
    return HONE_OK;
}

/* A shared host's speed changes from second to second, so each round compares the sides by itself. */
static double median_ratio(const double over[ROUNDS], const double under[ROUNDS]) {
    double ratios[ROUNDS];
    for (int round = 0; round < ROUNDS; round++)
        ratios[round] = over[round] / under[round];
    return hone_ranking_median(ratios, ROUNDS);
}

/* Gives hone's share of the best library's speed in each pass. */
static void print_layer(double shares[PASSES], layer *own) {
    static const char *const passes[PASSES] = {"forward", "input gradient", "weight gradient"};
    double gigaflop = 2e-9 * own->tokens * own->inputs * own->outputs;
    for (int pass = 0; pass < PASSES; pass++) {
        shares[pass] = INFINITY;
        for (int side = ONEDNN; side < SIDES; side++)
            shares[pass] =
                fmin(shares[pass], median_ratio(own->seconds[pass][side], own->seconds[pass][HONE]));
        printf("%6d %6d %7d %-16s", own->tokens, own->inputs, own->outputs, passes[pass]);
        for (int side = 0; side < SIDES; side++)
            printf(" %8.0f", gigaflop / hone_ranking_median(own->seconds[pass][side], ROUNDS));
        printf(" %7.0f%%\n", 100 * shares[pass]);
    }
}

/* Each round visits every layer, so that a disturbed minute spoils no layer's every run. */
static hone_status time_models(contest *sides) {
    /* A step's tokens, then the widths: MiniLM, BERT, DeBERTa, SmolLM2, the character model and Gemma 3. */
    static const struct {
        int tokens, hidden, attention, wide;
    } models[] = {{736, 384, 1152, 1536}, {736, 768, 2304, 3072}, {368, 768, 2304, 3072},
                  {1400, 576, 192, 1536}, {768, 128, 384, 512},   {1200, 1152, 256, 6912}};
    layer layers[4 * HONE_COUNT(models)], *next = layers;
    for (size_t i = 0; i < HONE_COUNT(models); i++) {
        int tokens = models[i].tokens, hidden = models[i].hidden, wide = models[i].wide;
        *next++ = (layer){.tokens = tokens, .inputs = hidden, .outputs = models[i].attention};
        *next++ = (layer){.tokens = tokens, .inputs = hidden, .outputs = hidden};
        *next++ = (layer){.tokens = tokens, .inputs = hidden, .outputs = wide};
        *next++ = (layer){.tokens = tokens, .inputs = wide, .outputs = hidden};
    }
    for (int64_t i = 0; i < WEIGHT_FLOATS + 2 * TOKEN_FLOATS; i++)
        sides->weights[i] = (float)(i % 1009 - 504) / 1009;
    for (int round = 0; round < ROUNDS; round++)
        for (size_t i = 0; i < HONE_COUNT(layers); i++)
            HONE_TRY(time_layer(sides, &layers[i], round));
    printf("%s; GFLOP/s, the median of %d rounds\n", sides->backend->description, ROUNDS);
    printf("Tokens Inputs Outputs Product              hone   oneDNN OpenBLAS     BLIS  Of best\n");
    double shares[PASSES * HONE_COUNT(layers)], worst = INFINITY;
    for (size_t i = 0; i < HONE_COUNT(layers); i++)
        print_layer(&shares[PASSES * i], &layers[i]);
    for (size_t i = 0; i < HONE_COUNT(shares); i++)
        worst = fmin(worst, shares[i]);
    printf("Of the best library: %.0f%% at worst, and %.0f%% at the median\n", 100 * worst,
           100 * hone_ranking_median(shares, HONE_COUNT(shares)));
    return HONE_OK;
}

static hone_status load_libraries(contest *sides, int cores) {
    static const char *const names[SIDES][2] = {[ONEDNN] = {"libdnnl.so.2", "dnnl_sgemm"},
                                                [OPENBLAS] = {"libopenblas.so.0", "sgemm_"},
                                                [BLIS] = {"libblis.so.4", "sgemm_"}};
    char count[16];
    int found = 0;
    snprintf(count, sizeof count, "%d", cores);
    setenv("OMP_NUM_THREADS", count, 1); /* BLIS would take one */
    for (int side = ONEDNN; side < SIDES; side++) {
        void *library = dlopen(names[side][0], RTLD_NOW | RTLD_LOCAL);
        sides->functions[side] = library ? dlsym(library, names[side][1]) : NULL;
        found += sides->functions[side] != NULL;
    }
    return found ? HONE_OK
                 : hone_fail_input(&sides->error, "install oneDNN, OpenBLAS or BLIS to compare with");
}

int main(void) {
    const size_t bytes = (WEIGHT_FLOATS + 3 * TOKEN_FLOATS) * sizeof(float) + SCRATCH_BYTES;
    contest sides = {0};
    hone_threads *threads = NULL;
    void *memory = NULL;
    hone_status status;
    HONE_TRY_CLEANUP(load_libraries(&sides, hone_host_cores()));
    HONE_TRY_CLEANUP(hone_threads_create(&threads, hone_host_cores(), &sides.error));
    HONE_TRY_CLEANUP(hone_cpu_create(&sides.backend, &(hone_cpu_options){.threads = threads}, &sides.error));
    HONE_TRY_CLEANUP(
        sides.backend->allocate(sides.backend, &memory, bytes, HONE_MEMORY_DEVICE, &sides.error));
    sides.weights = memory;
    status = time_models(&sides);
    sides.backend->release(sides.backend, memory, bytes, HONE_MEMORY_DEVICE);
cleanup:
    if (status != HONE_OK)
        fprintf(stderr, "products: %s\n", sides.error.message);
    hone_backend_free(sides.backend);
    hone_threads_free(threads);
    return status != HONE_OK;
}
