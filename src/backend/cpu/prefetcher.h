/* A queue of regions whose cache lines a micro-kernel asks for, evenly over its work. In a burst they would
 * fill the queue of cache misses and hold up the tile's own loads. The walk runs inside the tile's loop,
 * where integer work is free; between tiles it would leave the multipliers idle. */
#ifndef HONE_BACKEND_CPU_PREFETCHER_H
#define HONE_BACKEND_CPU_PREFETCHER_H

#include <stdbool.h>
#include <stdint.h>

enum { LINE_BYTES = 64, MOST_PREFETCHED_REGIONS = 8 };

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

/* False once the queue is empty. */
static inline __attribute__((always_inline)) bool prefetch_line(prefetcher *ahead) {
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
