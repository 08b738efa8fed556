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
    ROW_STRIDE = DEPTH + 16, /* no power of two, or a tile's rows would share a set of the cache */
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
    double *const rows = calloc((size_t)(m * k) + 1, sizeof *rows);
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

/* Panels of `width` columns of b each, in which a step along the depth is `width` values. The last
 * panel is filled up with zeros. */
HOST_DEVICE void pack_columns(bool in_f32, const view *b, factor_form form, span columns,
                              span depth, int width, void *panels)
{
    double room[CHUNK];
    const int whole = columns.count / width * width;
    for (int i = 0; whole < columns.count && i < width * depth.count; i++)
        put_factor(in_f32, panels, whole * depth.count + i, 0);
    if (is_column_major(b)) {
        const view lines = transposed_matrix(*b);
        for (int j = 0; j < columns.count; j++) {
            const double *const x = read_factors(&lines, columns.first + j, depth, form, room);
            const ptrdiff_t start = j / width * depth.count * width + j % width;
            for (ptrdiff_t k = 0; k < depth.count; k++)
                put_factor(in_f32, panels, start + k * width, x[k]);
        }
        return;
    }
    for (int k = 0; k < depth.count; k++) {
        const double *const x = read_factors(b, depth.first + k, columns, form, room);
        for (int first = 0; first < whole; first += width)
            for (int j = 0; j < width; j++)
                put_factor(in_f32, panels, first * depth.count + k * width + j, x[first + j]);
        for (int j = whole; j < columns.count; j++)
            put_factor(in_f32, panels, whole * depth.count + k * width + j - whole, x[j]);
    }
}

/* Rows of a, ROW_STRIDE apart. The last tile's are filled up with zeros. */
HOST_DEVICE void pack_rows(bool in_f32, const view *a, factor_form form, span rows, span depth,
                           void *panels)
{
    double room[CHUNK];
    for (ptrdiff_t i = rows.count; i % TILE_ROWS; i++)
        for (int k = 0; k < depth.count; k++)
            put_factor(in_f32, panels, i * ROW_STRIDE + k, 0);
    if (is_column_major(a)) {
        const view lines = transposed_matrix(*a);
        for (int k = 0; k < depth.count; k++) {
            const double *const x = read_factors(&lines, depth.first + k, rows, form, room);
            for (ptrdiff_t i = 0; i < rows.count; i++)
                put_factor(in_f32, panels, i * ROW_STRIDE + k, x[i]);
        }
        return;
    }
    const bool is_ready = in_f32 && a->array.dtype == TOLCAL_F32 && a->array.strides[1] == 1;
    for (ptrdiff_t i = 0; i < rows.count && is_ready; i++) {
        const int64_t start = (rows.first + i) * a->array.strides[0] + depth.first;
        const number_format f32 = {.bytes = 4};
        float *const to = (float *)panels + i * ROW_STRIDE;
#pragma omp simd
        for (int k = 0; k < depth.count; k++)
            to[k] = float_from_bits((uint32_t)load_bits(&f32, a->array.data, start + k));
    }
    for (ptrdiff_t i = 0; i < rows.count && !is_ready; i++) {
        const double *const x = read_factors(a, rows.first + i, depth, form, room);
        for (int k = 0; k < depth.count; k++)
            put_factor(in_f32, panels, i * ROW_STRIDE + k, x[k]);
    }
}

typedef double tile_sums[TILE_ROWS][TILE_FLOATS];

VECTORISED static void multiply_tile(const double *a, const double *b, int depth, tile_sums tile)
{
    double sums[TILE_ROWS][TILE_DOUBLES] = {{0}};
    for (int k = 0; k < depth; k++, a++, b += TILE_DOUBLES)
        for (ptrdiff_t i = 0; i < TILE_ROWS; i++)
#pragma omp simd
            for (int j = 0; j < TILE_DOUBLES; j++)
                sums[i][j] += a[i * ROW_STRIDE] * b[j];
    for (int i = 0; i < TILE_ROWS; i++)
        memcpy(tile[i], sums[i], sizeof sums[i]);
}

VECTORISED static void multiply_f32_tile(const float *a, const float *b, int depth, tile_sums tile)
{
    float sums[TILE_ROWS][TILE_FLOATS] = {{0}};
    for (int k = 0; k < depth; k++, a++, b += TILE_FLOATS)
        for (ptrdiff_t i = 0; i < TILE_ROWS; i++)
#pragma omp simd
            for (int j = 0; j < TILE_FLOATS; j++)
                sums[i][j] += a[i * ROW_STRIDE] * b[j];
    for (int i = 0; i < TILE_ROWS; i++)
        for (int j = 0; j < TILE_FLOATS; j++)
            tile[i][j] = sums[i][j];
}

HOST_DEVICE void add_tile_row(const double *sums, int count, double *c)
{
#pragma omp simd
    for (int j = 0; j < count; j++)
        c[j] += sums[j];
}

/* `c` is the block's first result, in rows that are `stride` apart. */
HOST_DEVICE void multiply_block(bool in_f32, const void *a, const void *b, int rows, int columns,
                                ptrdiff_t depth, double *c, int64_t stride)
{
    const int width = in_f32 ? TILE_FLOATS : TILE_DOUBLES;
    for (int j = 0; j < columns; j += width)
        for (ptrdiff_t i = 0; i < rows; i += TILE_ROWS) {
            tile_sums tile;
            if (in_f32)
                multiply_f32_tile((const float *)a + i * ROW_STRIDE, (const float *)b + j * depth,
                                  (int)depth, tile);
            else
                multiply_tile((const double *)a + i * ROW_STRIDE, (const double *)b + j * depth,
                              (int)depth, tile);
            const int across = (int)min_i64(columns - j, width);
            for (int row = 0; row < TILE_ROWS && i + row < rows; row++)
                if (across == width) /* a constant count, which needs no loop */
                    add_tile_row(tile[row], width, c + (i + row) * stride + j);
                else
                    add_tile_row(tile[row], across, c + (i + row) * stride + j);
        }
}

HOST_DEVICE bool multiply_in_tiles(bool in_f32, const view *a, const view *b, factor_form form,
                                   double *c)
{
    const int64_t m = a->array.shape[0];
    const int64_t k = a->array.shape[1];
    const int64_t n = b->array.shape[1];
    const size_t left_size = (size_t)BLOCK_ROWS * ROW_STRIDE;
    double *const left = malloc(sizeof *left * (left_size + (size_t)DEPTH * BLOCK_COLUMNS));
    if (!left)
        return false;
    double *const right = left + left_size;
    for (int64_t j = 0; j < n; j += BLOCK_COLUMNS)
        for (int64_t p = 0; p < k; p += DEPTH) {
            const span columns = span_at(j, n, BLOCK_COLUMNS);
            const span depth = span_at(p, k, DEPTH);
            pack_columns(in_f32, b, form, columns, depth, in_f32 ? TILE_FLOATS : TILE_DOUBLES,
                         right);
            for (int64_t i = 0; i < m; i += BLOCK_ROWS) {
                const span rows = span_at(i, m, BLOCK_ROWS);
                pack_rows(in_f32, a, form, rows, depth, left);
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
