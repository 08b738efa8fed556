/* draw_four(), a tile at a time: one loop for each of its steps. The includer defines `real`. */
#ifndef TOLCAL_LANES_DRAW_H
#define TOLCAL_LANES_DRAW_H

#include "lanes.h"

#if defined(LANES_AVX512)
#include "philox_avx512.h"
#elif defined(LANES_AVX2)
#include "philox_avx2.h"
#else
static inline void philox_lanes(uint64_t key, int64_t trial, int64_t block, int blocks,
                                uint32_t words[][LANES])
{
    for (int i = 0; i < blocks; i++)
        for (int lane = 0; lane < LANES; lane++) {
            const philox_block bits = philox(key, (uint64_t)(block + i), (uint64_t)(trial + lane));
            for (int j = 0; j < 4; j++)
                words[4 * i + j][lane] = bits.word[j];
        }
}
#endif

/* As one loop, this is a chain too long for the processor to overlap one row with the next. */
HOST_DEVICE void normal_tile(int count, uint32_t words[][LANES], float tile[][LANES])
{
    for (int i = 0; i < count; i += 2)
        EACH_LANE (lane)
            tile[i][lane] = squared_radius(words[i][lane]);
    for (int i = 0; i < count; i += 2)
        EACH_LANE (lane)
            normal_pair(tile[i][lane], words[i][lane], words[i + 1][lane], &tile[i][lane],
                        &tile[i + 1][lane]);
}

HOST_DEVICE void shape_tile(draw_shape shape, const stream *s, int count, uint32_t words[][LANES],
                            float tile[][LANES])
{
    const float sigma = s->sigma;
    const float shift = s->shift;
    const float gain = s->gain;
    for (int i = 0; i < count; i++)
        EACH_LANE (lane) {
            const float normal = starts_normal(shape) ? tile[i][lane] : 0;
            tile[i][lane] = (shaped(shape, sigma, normal, words[i][lane]) + shift) * gain;
        }
}

HOST_DEVICE void narrow_tile(narrowing to, int count, float tile[][LANES])
{
#ifdef LANES_AVX2
    if (to.max == 65504) { /* f16, which the hardware converts */
        const __m256 max = _mm256_set1_ps(to.max);
        for (int i = 0; i < count; i++)
            for (int lane = 0; lane < LANES; lane += 8) {
                const __m256 x =
                    _mm256_max_ps(_mm256_min_ps(_mm256_loadu_ps(&tile[i][lane]), max), -max);
                _mm256_storeu_ps(&tile[i][lane],
                                 _mm256_cvtph_ps(_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT)));
            }
        return;
    }
#endif
    for (int i = 0; i < count; i++)
        EACH_LANE (lane)
            tile[i][lane] = narrow_saturating(to, tile[i][lane]);
}

/* Rows up to the next multiple of 4 may be written. */
static void draw_floats(const stream *s, int64_t trial, int64_t index, int count,
                        float tile[][LANES])
{
    _Alignas(64) uint32_t words[TILE][LANES];
    philox_lanes(s->key, trial, index / 4, (count + 3) / 4, words);
    if (starts_normal(s->shape))
        normal_tile(count, words, tile);

    /* A constant shape lets each call compile to its own branch-free loop. */
    if (s->shape == SHAPE_ABS_NORMAL)
        shape_tile(SHAPE_ABS_NORMAL, s, count, words, tile);
    else if (s->shape == SHAPE_LOG_NORMAL)
        shape_tile(SHAPE_LOG_NORMAL, s, count, words, tile);
    else if (s->shape == SHAPE_UNIFORM)
        shape_tile(SHAPE_UNIFORM, s, count, words, tile);
    else if (s->shape == SHAPE_EXPONENTIAL)
        shape_tile(SHAPE_EXPONENTIAL, s, count, words, tile);
    else if (s->shape == SHAPE_LAPLACE)
        shape_tile(SHAPE_LAPLACE, s, count, words, tile);
    else if (s->shift != 0 || s->gain != 1)
        shape_tile(SHAPE_NORMAL, s, count, words, tile);
    if (s->source.lift)
        narrow_tile(s->source, count, tile);
    if (s->storage.lift)
        narrow_tile(s->storage, count, tile);
}

static void draw_doubles(const stream *s, int64_t trial, int64_t index, int count,
                         double tile[][LANES])
{
    _Alignas(64) float floats[TILE][LANES];
    _Alignas(64) uint32_t words[TILE][LANES];
    draw_floats(s, trial, index, count, floats);
    if (s->low_key)
        philox_lanes(s->low_key, trial, index / 4, (count + 3) / 4, words);
    else
        memset(words, 0, (size_t)count * sizeof words[0]);
    for (int i = 0; i < count; i++)
        EACH_LANE (lane)
            tile[i][lane] = with_low_bits(floats[i][lane], words[i][lane]);
}

#define draw_reals _Generic((real)0, float : draw_floats, double : draw_doubles)

#endif
