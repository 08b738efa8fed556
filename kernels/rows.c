/* Drawing whole rows of inputs on the host. */
#include "rows.h"

#include "lanes.h"

VECTORISED void draw_rows(const stream *s, int64_t first, int64_t rows, int64_t n, double *values)
{
    double tile[TILE][LANES];
    for (int64_t trial = first / LANES * LANES; trial < first + rows; trial += LANES)
        for (int64_t index = 0; index < n; index += TILE) {
            const int count = (int)min_i64(n - index, TILE);
            lanes_for(TOLCAL_F64)->draw(s, trial, index, count, tile);
            for (int64_t row = max_i64(trial, first); row < min_i64(trial + LANES, first + rows);
                 row++)
                for (int i = 0; i < count; i++)
                    values[(row - first) * n + index + i] = tile[i][row - trial];
        }
}

/* f16's bits, of a value that it holds. */
HOST_DEVICE uint16_t half_bits(float x)
{
    const uint32_t sign = float_bits(x) >> 16 & 0x8000;
    const float size = fabsf(x);
    const uint32_t normal = (float_bits(size) - ((127U - 15) << 23)) >> 13;
    const uint32_t subnormal = (uint32_t)(int32_t)(smaller(size, 0x1p-14) * 0x1p24);
    const uint32_t finite = size < 0x1p-14F ? subnormal : normal;
    return (uint16_t)(sign | (size > 65504 ? 0x7c00 : finite));
}

VECTORISED void round_values(number_format f, double smallest, double *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++) {
        const double step = step_at(&f, values[i]);
        const double rounded = rint(values[i] / step) * step;
        const double finite = fabs(rounded) > f.max ? rounded * INFINITY : rounded;
        values[i] = fabs(rounded) < smallest ? 0 : finite;
    }
}

VECTORISED bool store_floats(tolcal_dtype dtype, bool no_subnormals, double *values, int64_t count,
                             void *data)
{
    const number_format *const f = format_of(dtype);
    const double smallest = no_subnormals ? power_of_two(f->min_exponent) : 0;
    if (dtype != TOLCAL_F32 && dtype != TOLCAL_F16 && dtype != TOLCAL_BF16)
        return false;
    round_values(*f, smallest, values, count);
    float *const floats = data;
    uint16_t *const halves = data;
    if (dtype == TOLCAL_F32)
        for (int64_t i = 0; i < count; i++)
            floats[i] = (float)values[i];
    else if (dtype == TOLCAL_BF16)
        for (int64_t i = 0; i < count; i++)
            halves[i] = (uint16_t)(float_bits((float)values[i]) >> 16);
    else
        for (int64_t i = 0; i < count; i++)
            halves[i] = half_bits((float)values[i]);
    return true;
}
