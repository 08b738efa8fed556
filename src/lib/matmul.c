/* A blocked product. A block at a time is converted and laid out in panels, so that a large weight
 * is never copied whole. */
#include "lib/matmul.h"

#include <stdlib.h>

/* A tile's sums fill twelve of AVX2's registers, and a block's panels fit in a second-level cache
 * and a third-level one. */
enum {
    TILE_ROWS = 6,
    TILE_DOUBLES = 8,
    TILE_FLOATS = 16,
    DEPTH = 256,
    BLOCK_ROWS = 96,
    BLOCK_COLUMNS = CHUNK
};

typedef struct {
    int64_t first;
    int count;
} span;

static span span_at(int64_t first, int64_t total, int most)
{
    return (span){first, (int)min_i64(total - first, most)};
}

static bool is_column_major(const view *m)
{
    return m->array.shape[0] > 1 && llabs(m->array.strides[0]) < llabs(m->array.strides[1]);
}

/* A stretch of one row of m. It may be left in `room`. */
HOST_DEVICE const double *read_factors(const view *m, int64_t row, span part, factor_form form,
                                       double *room)
{
    const double *const x = tolcal_peek(m, row * m->array.shape[1] + part.first, part.count, room);
    if (form == FACTORS_AS_GIVEN)
        return x;
#pragma omp simd
    for (int i = 0; i < part.count; i++) {
        const double size = fabs(x[i]) < INFINITY ? fabs(x[i]) : 0;
        room[i] = form == FACTOR_SQUARES ? size * size : size;
    }
    return room;
}

/* ---- With fewer rows than a tile, laying b out would cost more than multiplying by it ---- */

HOST_DEVICE double dot_in_lanes(const double *x, const double *y, int count)
{
    double lanes[2 * TILE_DOUBLES] = {0};
    double sum = 0;
    int i = 0;
    for (; i + COUNT_OF(lanes) <= count; i += COUNT_OF(lanes))
#pragma omp simd
        for (int lane = 0; lane < COUNT_OF(lanes); lane++)
            lanes[lane] += x[i + lane] * y[i + lane];
    for (; i < count; i++)
        sum += x[i] * y[i];
    for (int lane = 0; lane < TILE_DOUBLES; lane++)
        sum += lanes[lane] + lanes[lane + TILE_DOUBLES];
    return sum;
}

/* `rows` is m rows of a, one after another. */
VECTORISED static void multiply_by_columns(const double *rows, int64_t m, const view *b,
                                           factor_form form, double *c)
{
    const int64_t k = b->array.shape[0];
    const int64_t n = b->array.shape[1];
    const view columns = transposed_matrix(*b);
    for (int64_t j = 0; j < n; j++)
        for (int64_t p = 0; p < k; p += CHUNK) {
            double room[CHUNK];
            const span part = span_at(p, k, CHUNK);
            const double *const column = read_factors(&columns, j, part, form, room);
            for (int64_t i = 0; i < m; i++)
                c[i * n + j] += dot_in_lanes(rows + i * k + p, column, part.count);
        }
}

VECTORISED static void multiply_by_rows(const double *rows, int64_t m, const view *b,
                                        factor_form form, double *c)
{
    const int64_t k = b->array.shape[0];
    const int64_t n = b->array.shape[1];
    for (int64_t p = 0; p < k; p++)
        for (int64_t j = 0; j < n; j += CHUNK) {
            double room[CHUNK];
            const span part = span_at(j, n, CHUNK);
            const double *const row = read_factors(b, p, part, form, room);
            for (int64_t i = 0; i < m; i++) {
                const double factor = rows[i * k + p];
#pragma omp simd
                for (int q = 0; q < part.count; q++)
                    c[i * n + j + q] += factor * row[q];
            }
        }
}

static bool multiply_few_rows(const view *a, const view *b, factor_form form, double *c)
{
    const int64_t m = a->array.shape[0];
    const int64_t k = a->array.shape[1];
    double *const rows = malloc(sizeof *rows * (size_t)(a->count + 1));
    if (!rows)
        return false;
    for (int64_t i = 0; i < m; i++)
        for (int64_t p = 0; p < k; p += CHUNK) {
            const span part = span_at(p, k, CHUNK);
            double *const to = rows + i * k + p;
            memmove(to, read_factors(a, i, part, form, to), sizeof *to * (size_t)part.count);
        }
    if (is_column_major(b) || b->array.shape[1] < TILE_DOUBLES)
        multiply_by_columns(rows, m, b, form, c);
    else
        multiply_by_rows(rows, m, b, form, c);
    free(rows);
    return true;
}

/* ---- Tiles. `in_f32` is a constant wherever it is passed, so each precision has its own code ----
 */

HOST_DEVICE void put_factor(bool in_f32, void *panels, ptrdiff_t at, double x)
{
    if (in_f32)
        ((float *)panels)[at] = (float)x;
    else
        ((double *)panels)[at] = x;
}

/* Panels of `width` lines each, in which a step along the depth is `width` values. m is lines by
 * depth. The last panel is filled up with zeros. */
HOST_DEVICE void pack(bool in_f32, const view *m, factor_form form, span lines, span depth,
                      int width, void *panels)
{
    double room[CHUNK];
    const int whole = lines.count / width * width;
    for (int i = 0; whole < lines.count && i < width * depth.count; i++)
        put_factor(in_f32, panels, whole * depth.count + i, 0);
    if (is_column_major(m)) {
        const view across = transposed_matrix(*m);
        for (int k = 0; k < depth.count; k++) {
            const double *const x = read_factors(&across, depth.first + k, lines, form, room);
            for (int i = 0; i < whole; i += width)
                for (int j = 0; j < width; j++)
                    put_factor(in_f32, panels, i * depth.count + k * width + j, x[i + j]);
            for (int i = whole; i < lines.count; i++)
                put_factor(in_f32, panels, whole * depth.count + k * width + i - whole, x[i]);
        }
        return;
    }
    for (int i = 0; i < lines.count; i++) {
        const double *const x = read_factors(m, lines.first + i, depth, form, room);
        const ptrdiff_t start = i / width * depth.count * width + i % width;
        for (ptrdiff_t k = 0; k < depth.count; k++)
            put_factor(in_f32, panels, start + k * width, x[k]);
    }
}

typedef double tile_sums[TILE_ROWS][TILE_FLOATS];

/* Each row has sums of its own name, which is what makes compilers keep them in registers. */
VECTORISED static void multiply_tile(const double *a, const double *b, int depth, tile_sums tile)
{
    double s0[TILE_DOUBLES] = {0};
    double s1[TILE_DOUBLES] = {0};
    double s2[TILE_DOUBLES] = {0};
    double s3[TILE_DOUBLES] = {0};
    double s4[TILE_DOUBLES] = {0};
    double s5[TILE_DOUBLES] = {0};
    for (int k = 0; k < depth; k++, a += TILE_ROWS, b += TILE_DOUBLES)
#pragma omp simd
        for (int j = 0; j < TILE_DOUBLES; j++) {
            s0[j] += a[0] * b[j];
            s1[j] += a[1] * b[j];
            s2[j] += a[2] * b[j];
            s3[j] += a[3] * b[j];
            s4[j] += a[4] * b[j];
            s5[j] += a[5] * b[j];
        }
    const double *const sums[] = {s0, s1, s2, s3, s4, s5};
    for (int i = 0; i < TILE_ROWS; i++)
        memcpy(tile[i], sums[i], sizeof s0);
}

VECTORISED static void multiply_f32_tile(const float *a, const float *b, int depth, tile_sums tile)
{
    float s0[TILE_FLOATS] = {0};
    float s1[TILE_FLOATS] = {0};
    float s2[TILE_FLOATS] = {0};
    float s3[TILE_FLOATS] = {0};
    float s4[TILE_FLOATS] = {0};
    float s5[TILE_FLOATS] = {0};
    for (int k = 0; k < depth; k++, a += TILE_ROWS, b += TILE_FLOATS)
#pragma omp simd
        for (int j = 0; j < TILE_FLOATS; j++) {
            s0[j] += a[0] * b[j];
            s1[j] += a[1] * b[j];
            s2[j] += a[2] * b[j];
            s3[j] += a[3] * b[j];
            s4[j] += a[4] * b[j];
            s5[j] += a[5] * b[j];
        }
    const float *const sums[] = {s0, s1, s2, s3, s4, s5};
    for (int i = 0; i < TILE_ROWS; i++)
        for (int j = 0; j < TILE_FLOATS; j++)
            tile[i][j] = sums[i][j];
}

/* `c` is the block's first result, in rows that are `stride` apart. */
HOST_DEVICE void multiply_block(bool in_f32, const void *a, const void *b, int rows, int columns,
                                ptrdiff_t depth, double *c, int64_t stride)
{
    const int width = in_f32 ? TILE_FLOATS : TILE_DOUBLES;
    for (int j = 0; j < columns; j += width)
        for (int i = 0; i < rows; i += TILE_ROWS) {
            tile_sums tile;
            if (in_f32)
                multiply_f32_tile((const float *)a + i * depth, (const float *)b + j * depth,
                                  (int)depth, tile);
            else
                multiply_tile((const double *)a + i * depth, (const double *)b + j * depth,
                              (int)depth, tile);
            const int across = (int)min_i64(columns - j, width);
            for (int row = 0; row < TILE_ROWS && i + row < rows; row++)
                for (int column = 0; column < across; column++)
                    c[(i + row) * stride + j + column] += tile[row][column];
        }
}

HOST_DEVICE bool multiply_in_tiles(bool in_f32, const view *a, const view *b, factor_form form,
                                   double *c)
{
    const int64_t m = a->array.shape[0];
    const int64_t k = a->array.shape[1];
    const int64_t n = b->array.shape[1];
    const view columns_of_b = transposed_matrix(*b);
    const size_t depth_kept = (size_t)min_i64(k, DEPTH);
    double *const left = malloc(sizeof(double) * (depth_kept * (BLOCK_ROWS + BLOCK_COLUMNS) + 1));
    if (!left)
        return false;
    double *const right = left + depth_kept * BLOCK_ROWS;
    for (int64_t j = 0; j < n; j += BLOCK_COLUMNS)
        for (int64_t p = 0; p < k; p += DEPTH) {
            const span columns = span_at(j, n, BLOCK_COLUMNS);
            const span depth = span_at(p, k, DEPTH);
            pack(in_f32, &columns_of_b, form, columns, depth, in_f32 ? TILE_FLOATS : TILE_DOUBLES,
                 right);
            for (int64_t i = 0; i < m; i += BLOCK_ROWS) {
                const span rows = span_at(i, m, BLOCK_ROWS);
                pack(in_f32, a, form, rows, depth, TILE_ROWS, left);
                multiply_block(in_f32, left, right, rows.count, columns.count, depth.count,
                               c + i * n + j, n);
            }
        }
    free(left);
    return true;
}

VECTORISED static bool multiply_matrices(bool in_f32, const view *a, const view *b,
                                         factor_form form, double *c)
{
    memset(c, 0, sizeof *c * (size_t)(a->array.shape[0] * b->array.shape[1]));
    if (a->array.shape[0] < TILE_ROWS)
        return multiply_few_rows(a, b, form, c);
    if (b->array.shape[1] == 1) { /* then c is laid out as its transpose is */
        const view row = transposed_matrix(*b);
        const view matrix = transposed_matrix(*a);
        return multiply_few_rows(&row, &matrix, form, c);
    }
    return in_f32 ? multiply_in_tiles(true, a, b, form, c)
                  : multiply_in_tiles(false, a, b, form, c);
}

bool tolcal_multiply(const view *a, const view *b, factor_form form, double *c)
{
    return multiply_matrices(false, a, b, form, c);
}

bool tolcal_multiply_roughly(const view *a, const view *b, double *c)
{
    return multiply_matrices(true, a, b, FACTORS_AS_GIVEN, c);
}
