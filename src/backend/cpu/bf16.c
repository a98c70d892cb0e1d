/* The portable bf16 unit, which the others are checked against, and the choice among them. */
#include "backend/cpu/bf16.h"

#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/memory.h"

enum { SIDE = HONE_BF16_SIDE };

static float number_in(uint32_t upper_half) {
    float x;
    upper_half &= 0xffff0000u;
    memcpy(&x, &upper_half, sizeof x);
    return x;
}

static void multiply(float *restrict sums, const uint32_t *a, const uint32_t *b, int64_t pairs,
                     prefetcher *ahead) {
    (void)ahead;
    memset(sums, 0, SIDE * SIDE * sizeof *sums);
    for (int r = 0; r < SIDE; r++, sums += SIDE, a += pairs)
        for (int64_t k = 0; k < pairs; k++)
            for (int c = 0; c < SIDE; c++)
                sums[c] += number_in(a[k]) * number_in(b[k * SIDE + c]) +
                           number_in(a[k] << 16) * number_in(b[k * SIDE + c] << 16);
}

const hone_bf16_unit hone_portable_bf16_unit = {.name = "portable", .multiply = multiply};

#if defined(__x86_64__)
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool has_avx512_bf16(void) {
    enum { BF16 = 1 << 5 };
    unsigned eax, ebx, ecx, edx;
    return __builtin_cpu_supports("avx512f") && __get_cpuid_count(7, 1, &eax, &ebx, &ecx, &edx) && eax & BF16;
}

/* Linux keeps the tile registers only for a process that asks. */
static bool has_amx(void) {
    enum { BF16_AND_TILES = 1 << 22 | 1 << 24, REQUEST_PERMISSION = 0x1023, TILE_DATA = 18 };
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && (edx & BF16_AND_TILES) == BF16_AND_TILES &&
           syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}
#endif

static const hone_bf16_unit *find_usable(const char *name) {
#if defined(__x86_64__)
    if ((!name || strcmp(name, "amx") == 0) && has_amx())
        return &hone_amx_unit;
    if ((!name || strcmp(name, "avx512") == 0) && has_avx512_bf16())
        return &hone_avx512_bf16_unit;
#endif
    return name && strcmp(name, "portable") == 0 ? &hone_portable_bf16_unit : NULL;
}

hone_status hone_bf16_unit_choose(const hone_bf16_unit **unit, hone_error *error) {
    const char *name = getenv("HONE_CPU_BF16");
    name = name && *name ? name : NULL;
    *unit = find_usable(name);
    if (name && !*unit)
        return hone_fail_input(error,
                               "HONE_CPU_BF16 is \"%s\"; unset it, or use one of amx, avx512 and portable "
                               "that this processor has",
                               name);
    return *unit ? hone_bf16_unit_check(*unit, error) : HONE_OK;
}

hone_status hone_bf16_unit_check(const hone_bf16_unit *unit, hone_error *error) {
    enum { PAIRS = 2 * HONE_BF16_PAIR_STEP, WORDS = SIDE * PAIRS };
    _Alignas(64) uint32_t words[2 * WORDS];
    _Alignas(64) float found[SIDE * SIDE], expected[SIDE * SIDE];
    for (int i = 0; i < 2 * WORDS; i++)
        hone_dtype_narrow(&words[i], (float[]){(float)(i * i % 97 - 48), (float)(i * 7 % 89 - 44)}, HONE_BF16,
                          2);
    prefetcher nothing = {0};
    multiply(expected, words, words + WORDS, PAIRS, &nothing);
    if (unit->begin)
        unit->begin();
    unit->multiply(found, words, words + WORDS, PAIRS, &nothing);
    if (unit->end)
        unit->end();
    for (size_t i = 0; i < HONE_COUNT(found); i++)
        if (found[i] != expected[i])
            return hone_fail(
                error, HONE_ERROR_DEVICE,
                "the %s bf16 kernel gives a wrong sum on this processor; set device.precision=fp32",
                unit->name);
    return HONE_OK;
}
