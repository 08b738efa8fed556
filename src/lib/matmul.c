/* A blocked product. Its operands may have any type and strides: a block at a time is converted and
 * laid out in panels, so that a large weight is never copied whole. */
#include "lib/matmul.h"

#include <stdlib.h>

/* A tile's sums fill twelve of AVX2's registers. */
enum { TILE_ROWS = 6, TILE_COLUMNS = 8, DEPTH = 256, BLOCK_ROWS = 96, BLOCK_COLUMNS = 512 };

static view flipped(view v)
{
    tolcal_move_last(&v, 1);
    return v;
}

static bool reads_best_flipped(const view *m)
{
    return m->array.shape[0] > 1 && llabs(m->array.strides[0]) < llabs(m->array.strides[1]);
}

typedef struct {
    int64_t first;
    int count;
} span;

/* Panels of `width` lines each, in which a step along the depth is `width` values. m is lines by
 * depth. The last panel is filled up with zeros. */
HOST_DEVICE void pack(const view *m, span lines, span depth, int width, double *panels)
{
    double room[BLOCK_COLUMNS];
    const int whole = lines.count / width * width;
    if (whole < lines.count)
        memset(panels + (ptrdiff_t)whole * depth.count, 0,
               sizeof(double) * (size_t)(width * depth.count));
    if (reads_best_flipped(m)) {
        const view across = flipped(*m);
        for (int k = 0; k < depth.count; k++) {
            const double *const read = tolcal_peek(
                &across, (depth.first + k) * m->array.shape[0] + lines.first, lines.count, room);
            for (int i = 0; i < lines.count; i++)
                panels[(i / width * depth.count + k) * width + i % width] = read[i];
        }
        return;
    }
    for (int i = 0; i < lines.count; i++) {
        double *const to = &panels[i / width * depth.count * width + i % width];
        const double *const read =
            tolcal_peek(m, (lines.first + i) * m->array.shape[1] + depth.first, depth.count, room);
        for (ptrdiff_t k = 0; k < depth.count; k++)
            to[k * width] = read[k];
    }
}

/* Each row has sums of its own name, which is what makes compilers keep them in registers. */
VECTORISED static void multiply_tile(const double *a, const double *b, int depth,
                                     double tile[TILE_ROWS][TILE_COLUMNS])
{
    double s0[TILE_COLUMNS] = {0};
    double s1[TILE_COLUMNS] = {0};
    double s2[TILE_COLUMNS] = {0};
    double s3[TILE_COLUMNS] = {0};
    double s4[TILE_COLUMNS] = {0};
    double s5[TILE_COLUMNS] = {0};
    for (int k = 0; k < depth; k++, a += TILE_ROWS, b += TILE_COLUMNS)
#pragma omp simd
        for (int j = 0; j < TILE_COLUMNS; j++) {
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

static void multiply_block(const double *a, const double *b, span rows, span columns, int depth,
                           double *c, int64_t width)
{
    for (int j = 0; j < columns.count; j += TILE_COLUMNS)
        for (int i = 0; i < rows.count; i += TILE_ROWS) {
            double tile[TILE_ROWS][TILE_COLUMNS];
            multiply_tile(a + (ptrdiff_t)i * depth, b + (ptrdiff_t)j * depth, depth, tile);
            const int across = (int)min_i64(columns.count - j, TILE_COLUMNS);
            for (int row = 0; row < TILE_ROWS && i + row < rows.count; row++) {
                double *const to = c + (rows.first + i + row) * width + columns.first + j;
                for (int column = 0; column < across; column++)
                    to[column] += tile[row][column];
            }
        }
}

static span span_at(int64_t first, int64_t total, int most)
{
    return (span){first, (int)min_i64(total - first, most)};
}

bool tolcal_multiply(const view *a, const view *b, double *c)
{
    const int64_t m = a->array.shape[0];
    const int64_t k = a->array.shape[1];
    const int64_t n = b->array.shape[1];
    const view columns_of_b = flipped(*b);
    const size_t depth_kept = (size_t)min_i64(k, DEPTH);
    double *const left = malloc(sizeof(double) * (depth_kept * (BLOCK_ROWS + BLOCK_COLUMNS) + 1));
    if (!left)
        return false;
    double *const right = left + depth_kept * BLOCK_ROWS;
    memset(c, 0, sizeof *c * (size_t)(m * n));
    for (int64_t j = 0; j < n; j += BLOCK_COLUMNS)
        for (int64_t p = 0; p < k; p += DEPTH) {
            const span columns = span_at(j, n, BLOCK_COLUMNS);
            const span depth = span_at(p, k, DEPTH);
            pack(&columns_of_b, columns, depth, TILE_COLUMNS, right);
            for (int64_t i = 0; i < m; i += BLOCK_ROWS) {
                const span rows = span_at(i, m, BLOCK_ROWS);
                pack(a, rows, depth, TILE_ROWS, left);
                multiply_block(left, right, rows, columns, depth.count, c, n);
            }
        }
    free(left);
    return true;
}

bool tolcal_multiply_whole(const view *a, const view *b, int64_t *c)
{
    const int64_t k = a->array.shape[1];
    const int64_t n = b->array.shape[1];
    const view columns_of_b = flipped(*b);
    int64_t *const left = calloc((size_t)(a->count + k) + 1, sizeof *left);
    if (!left)
        return false;
    int64_t *const column = left + a->count;
    tolcal_read_whole(a, 0, a->count, left);
    for (int64_t j = 0; j < n; j++) {
        tolcal_read_whole(&columns_of_b, j * k, k, column);
        for (int64_t i = 0; i < a->array.shape[0]; i++) {
            uint64_t sum = 0;
            for (int64_t p = 0; p < k; p++)
                sum += (uint64_t)left[i * k + p] * (uint64_t)column[p];
            c[i * n + j] = (int64_t)sum;
        }
    }
    free(left);
    return true;
}

#define DOMINANT_SHARE 0.125 /* of the squares of all terms */

/* One side of a matrix, its rows or its columns: what each counts for, and where its sum goes. */
typedef struct {
    const moments *weights; /* NULL: 1 each */
    moments *sums;          /* NULL: not wanted */
} side;

static void add_moments(view m, side rows, side columns)
{
    if (reads_best_flipped(&m)) {
        const side swapped = rows;
        m = flipped(m);
        rows = columns;
        columns = swapped;
    }
    const moments one = {1, 1};
    const int64_t width = m.array.shape[1];
    for (int64_t i = 0; i < m.array.shape[0]; i++)
        for (int64_t first = 0; first < width; first += CHUNK) {
            const int count = (int)min_i64(width - first, CHUNK);
            const moments own = rows.weights ? rows.weights[i] : one;
            moments sum = {0};
            double x[CHUNK];
            tolcal_read(&m, i * width + first, count, x);
            for (int j = 0; j < count; j++) {
                const double size = isfinite(x[j]) ? fabs(x[j]) : 0;
                const moments weight = columns.weights ? columns.weights[first + j] : one;
                sum.magnitude += size * weight.magnitude;
                sum.square += size * size * weight.square;
                if (columns.sums) {
                    columns.sums[first + j].magnitude += size * own.magnitude;
                    columns.sums[first + j].square += size * size * own.square;
                }
            }
            if (rows.sums) {
                rows.sums[i].magnitude += sum.magnitude;
                rows.sums[i].square += sum.square;
            }
        }
}

/* The rows take the divisor, which is returned: the sum over the channels of a's times b's. */
static double weigh_rows(const view *a, const moments *of_a, const moments *of_b, moments *rows)
{
    const int64_t k = a->array.shape[1];
    moments all = {0};
    add_moments(*a, (side){.sums = rows}, (side){.weights = of_b});
    for (int64_t p = 0; p < k; p++) {
        all.magnitude += of_a[p].magnitude * of_b[p].magnitude;
        all.square += of_a[p].square * of_b[p].square;
    }
    for (int64_t i = 0; i < a->array.shape[0] && all.square > 0; i++) {
        rows[i].magnitude /= all.magnitude * (double)k;
        rows[i].square /= all.square * (double)k;
    }
    return all.square;
}

moments *tolcal_term_factors(const view *a, const view *b)
{
    const int64_t m = a->array.shape[0];
    const int64_t k = a->array.shape[1];
    const int64_t lines = m + b->array.shape[1];
    moments *const rows = calloc((size_t)(2 * lines + 2 * k) + 1, sizeof *rows);
    if (!rows)
        return NULL;
    moments *const of_a = rows + 2 * lines; /* each channel's */
    moments *const of_b = of_a + k;
    add_moments(*a, (side){0}, (side){.sums = of_a});
    add_moments(*b, (side){of_a, of_b}, (side){.sums = rows + m});
    const double all = weigh_rows(a, of_a, of_b, rows);

    bool has_dominant = false;
    for (int64_t p = 0; p < k; p++)
        if (of_a[p].square * of_b[p].square > DOMINANT_SHARE * all) {
            of_a[p] = of_b[p] = (moments){0};
            has_dominant = true;
        }
    if (has_dominant) {
        add_moments(*b, (side){.weights = of_a}, (side){.sums = rows + lines + m});
        weigh_rows(a, of_a, of_b, rows + lines);
    }
    return rows;
}
