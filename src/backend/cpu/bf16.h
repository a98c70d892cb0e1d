/* The units that multiply bf16 numbers and add in fp32. Each makes one square of a product. */
#ifndef HONE_BACKEND_CPU_BF16_H
#define HONE_BACKEND_CPU_BF16_H

#include <stdint.h>

#include "backend/cpu/prefetcher.h"
#include "base/error.h"

enum { HONE_BF16_SIDE = 32, HONE_BF16_PAIR_STEP = 16 };

/* A word holds a pair of bf16 numbers, and the product of two words is the sum of the products of their
 * halves. */
typedef struct hone_bf16_unit {
    const char *name;
    /* A thread calls these around its multiplying. They may be NULL. */
    void (*begin)(void), (*end)(void);
    /* sums [SIDE, SIDE] = a [SIDE, pairs] b [pairs, SIDE], for a multiple of PAIR_STEP pairs. Meanwhile
     * it may ask for the lines of `ahead`. */
    void (*multiply)(float *sums, const uint32_t *a, const uint32_t *b, int64_t pairs, prefetcher *ahead);
} hone_bf16_unit;

extern const hone_bf16_unit hone_amx_unit, hone_avx512_bf16_unit, hone_portable_bf16_unit;

/* The unit that HONE_CPU_BF16 names, or else the processor's best, which is NULL if it has none. */
hone_status hone_bf16_unit_choose(const hone_bf16_unit **unit, hone_error *error);

/* Fails unless the unit gives the portable one's sums, on numbers that no order of adding rounds. */
hone_status hone_bf16_unit_check(const hone_bf16_unit *unit, hone_error *error);

#endif
