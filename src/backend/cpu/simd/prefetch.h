/* A queue of regions whose cache lines the micro-kernel asks for, evenly over its work. In a burst they would
 * fill the queue of cache misses and hold up the tile's own loads. The walk runs inside the tile's loop,
 * where integer work is free; between tiles it would leave the multipliers idle. */
#ifndef HONE_BACKEND_CPU_SIMD_PREFETCH_H
#define HONE_BACKEND_CPU_SIMD_PREFETCH_H

#include <assert.h>

#include "backend/cpu/simd/region.h"

enum { MOST_PREFETCHED_REGIONS = 8, LEAST_PREFETCH_GAP = 2 };

typedef struct prefetcher {
    const char *line, *row_end;
    int64_t gap; /* steps of the depth between two lines */
    int64_t lines;
    int at, count;
    bool writes;
    struct prefetched {
        const char *row;
        int64_t rows, row_bytes, stride_bytes;
        bool writes;
    } queue[MOST_PREFETCHED_REGIONS];
} prefetcher;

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

/* False once the queue is empty. */
INLINE bool prefetch_line(prefetcher *ahead) {
    if (__builtin_expect((uintptr_t)ahead->line >= (uintptr_t)ahead->row_end, 0)) {
        if (ahead->at == ahead->count)
            return false;
        struct prefetched *next = &ahead->queue[ahead->at];
        ahead->line = next->row;
        ahead->writes = next->writes;
        ahead->row_end = next->row + next->row_bytes;
        next->row += next->stride_bytes;
        ahead->at += --next->rows == 0;
    }
    if (ahead->writes)
        __builtin_prefetch(ahead->line, 1);
    else
        __builtin_prefetch(ahead->line);
    ahead->line += LINE_BYTES;
    return true;
}

#endif
