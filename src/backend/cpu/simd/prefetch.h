/* Fills and paces a prefetcher. */
#ifndef HONE_BACKEND_CPU_SIMD_PREFETCH_H
#define HONE_BACKEND_CPU_SIMD_PREFETCH_H

#include <assert.h>

#include "backend/cpu/prefetcher.h"
#include "backend/cpu/simd/region.h"

enum { LEAST_PREFETCH_GAP = 2 };

INLINE void clear_prefetcher(prefetcher *ahead) {
    ahead->line = ahead->row_end = NULL;
    ahead->lines = ahead->at = ahead->count = 0;
}

INLINE void queue_region(prefetcher *ahead, region next, bool writes) {
    if (next.rows <= 0 || next.cols <= 0)
        return;
    assert(ahead->count < MOST_PREFETCHED_REGIONS);
    int64_t skew = (int64_t)((uintptr_t)next.data % LINE_BYTES);
    int64_t row_bytes = bytes_of(next.dtype, next.cols) + skew;
    ahead->queue[ahead->count++] =
        (struct prefetched){next.data - skew, next.rows, row_bytes, next.stride_bytes, writes};
    ahead->lines += next.rows * hone_divide_up(row_bytes, LINE_BYTES);
}

INLINE void prefetch_to_read(prefetcher *ahead, region next) {
    queue_region(ahead, next, false);
}

/* Also takes the lines from other cores' caches, which a store would have to wait for. */
INLINE void prefetch_to_write(prefetcher *ahead, region next) {
    queue_region(ahead, next, true);
}

/* Of `turns` even shares of a region's rows, the one for this turn. */
INLINE region share_of(region whole, int64_t turn, int64_t turns) {
    int64_t each = hone_divide_up(whole.rows, turns), first = hone_min(whole.rows, turn * each);
    whole.data += first * whole.stride_bytes;
    whole.rows = hone_min(each, whole.rows - first);
    return whole;
}

/* Spreads what is queued over so many steps. */
INLINE void pace_prefetcher(prefetcher *ahead, int64_t steps) {
    ahead->gap = hone_max(LEAST_PREFETCH_GAP, steps / (ahead->lines + 1));
}

#endif
