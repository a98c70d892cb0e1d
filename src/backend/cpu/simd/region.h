/* Parts of stored matrices, and the copies that widen them and lay them out for the micro-kernel. */
#ifndef HONE_BACKEND_CPU_SIMD_REGION_H
#define HONE_BACKEND_CPU_SIMD_REGION_H

#include "backend/cpu/simd/vector.h"
#include "backend/ref/kernels.h"

typedef struct interval {
    int64_t first, end;
} interval;

/* Part of a matrix of any floating type at any address, or of a quantised one. */
typedef struct region {
    const char *data;
    int64_t rows, cols, stride_bytes;
    hone_dtype dtype;
    /* If it is quantised: */
    const hone_tensor *whole;
    const float *scales; /* for int8, from the region's first row on */
    int64_t first;       /* the corner's place in the flattened matrix */
} region;

INLINE int64_t bytes_of(hone_dtype dtype, int64_t elements) {
    return dtype == HONE_NF4    ? elements >> 1
           : dtype == HONE_INT8 ? elements
                                : elements * (int64_t)hone_dtype_bytes(dtype);
}

/* In a quantised matrix whose rows are whole vectors, `col` is a multiple of LANES. */
INLINE region region_of(const hone_tensor *tensor, int64_t row, int64_t col, int64_t rows, int64_t cols) {
    const char *data = tensor->data;
    int64_t first = row * tensor->stride + col;
    region part = {.data = data + bytes_of(tensor->dtype, first),
                   .rows = rows,
                   .cols = cols,
                   .stride_bytes = bytes_of(tensor->dtype, tensor->stride),
                   .dtype = tensor->dtype};
    if (hone_dtype_is_quantized(tensor->dtype)) {
        part.whole = tensor;
        part.scales = (const float *)(data + hone_quantized_scales_offset(hone_tensor_form(tensor))) +
                      (tensor->dtype == HONE_INT8 ? row : 0);
        part.first = first;
    }
    return part;
}

/* Whether load_at can read it. Otherwise a vector could straddle two blocks, or begin inside a byte. */
INLINE bool loads_by_vector(const hone_tensor *tensor) {
    return tensor->dtype != HONE_NF4 || tensor->cols % LANES == 0;
}

/* The whole vector at [r, c]. `dtype` is the region's, as a constant. */
INLINE vec load_at(const region *from, int64_t r, int64_t c, hone_dtype dtype) {
    const char *at = from->data + r * from->stride_bytes + bytes_of(dtype, c);
    if (dtype == HONE_INT8)
        return load_int8(at) * from->scales[r];
    if (dtype == HONE_NF4)
        return load_nf4(at) *
               from->scales[(uint64_t)(from->first + 2 * r * from->stride_bytes + c) / HONE_NF4_BLOCK];
    return load_stored(at, dtype, LANES);
}

/* As much of that vector as the region has, and then zeros. */
static vec load_edge(const region *from, int64_t r, int64_t c) {
    const char *at = from->data + r * from->stride_bytes + bytes_of(from->dtype, c);
    if (!from->whole)
        return load_stored(at, from->dtype, from->cols - c);
    float wide[LANES] = {0};
    hone_matrix_widen(wide, from->whole->data, hone_tensor_form(from->whole),
                      from->first + r * from->whole->cols + c, hone_min(LANES, from->cols - c));
    return load(wide);
}

/* How many of the region's columns load_at can read. */
INLINE int64_t vector_cols(const region *from) {
    return from->whole && !loads_by_vector(from->whole) ? 0 : from->cols / LANES * LANES;
}

/* Calls `function` with the type as a constant, after its other arguments. */
#define WITH_STORED_TYPE(dtype, function, ...)                                                               \
    ((dtype) == HONE_F32    ? function(__VA_ARGS__, HONE_F32)                                                \
     : (dtype) == HONE_BF16 ? function(__VA_ARGS__, HONE_BF16)                                               \
     : (dtype) == HONE_F16  ? function(__VA_ARGS__, HONE_F16)                                                \
     : (dtype) == HONE_INT8 ? function(__VA_ARGS__, HONE_INT8)                                               \
                            : function(__VA_ARGS__, HONE_NF4))

INLINE void copy_as(float *to, int64_t stride, region from, int64_t cols, hone_dtype dtype) {
    for (int64_t r = 0; r < from.rows; r++, to += stride) {
        int64_t c = 0;
        for (; c + 2 * LANES <= cols; c += 2 * LANES) {
            store(to + c, load_at(&from, r, c, dtype));
            store(to + c + LANES, load_at(&from, r, c + LANES, dtype));
        }
        if (c < cols)
            store(to + c, load_at(&from, r, c, dtype));
    }
}

/* Widens, and pads each row with zeros to whole vectors. */
static void copy_padded(float *to, int64_t stride, region from) {
    int64_t cols = vector_cols(&from);
    WITH_STORED_TYPE(from.dtype, copy_as, to, stride, from, cols);
    for (int64_t c = cols; c < from.cols; c += LANES)
        for (int64_t r = 0; r < from.rows; r++)
            store(to + r * stride + c, load_edge(&from, r, c));
}

/* The whole squares of the LANES rows from `r` on. */
INLINE void transpose_as(float *to, int64_t stride, region from, int64_t r, int64_t cols, hone_dtype dtype) {
    for (int64_t c = 0; c < cols; c += LANES) {
        vec square[LANES];
        UNROLL
        for (int i = 0; i < LANES; i++)
            square[i] = load_at(&from, r + i, c, dtype);
        transpose(square);
        UNROLL
        for (int i = 0; i < LANES; i++)
            store(to + (c + i) * stride + r, square[i]);
    }
}

static void transpose_edge(float *to, int64_t stride, const region *from, int64_t r, int64_t c) {
    vec square[LANES];
    if (from->dtype == HONE_F32 && c + LANES <= from->cols) {
        UNROLL
        for (int i = 0; i < LANES; i++)
            square[i] = r + i < from->rows ? load_at(from, r + i, c, HONE_F32) : splat(0);
    } else {
        for (int i = 0; i < LANES; i++)
            square[i] = r + i < from->rows ? load_edge(from, r + i, c) : splat(0);
    }
    transpose(square);
    UNROLL
    for (int i = 0; i < LANES; i++)
        if (c + i < from->cols)
            store(to + (c + i) * stride + r, square[i]);
}

/* The same for the transpose. */
static void transpose_padded(float *to, int64_t stride, region from) {
    for (int64_t r = 0; r < from.rows; r += LANES) {
        int64_t cols = r + LANES <= from.rows ? vector_cols(&from) : 0;
        WITH_STORED_TYPE(from.dtype, transpose_as, to, stride, from, r, cols);
        for (int64_t c = cols; c < from.cols; c += LANES)
            transpose_edge(to, stride, &from, r, c);
    }
}

#endif
