/* The distributions that inputs are drawn from. */
#include "data.h"

#define ROOT_THIRD 0.57735026918962576
#define ROOT_TWO 1.4142135623730951

/* exp(s z) has RMS exp(s^2). */
const data_info data_table[] = {
    [DATA_RANDN] =
        {{"randn", "normal"}, DATA_ZERO_MEAN, SHAPE_NORMAL, .rms = 1, .in_sum = TERM_IS_A_PLUS_B},
    [DATA_UNIFORM] = {{"uniform", "rand"}, DATA_SAME_SIGN, SHAPE_UNIFORM, .rms = ROOT_THIRD},
    [DATA_ABS] = {{"abs", "abs-randn"}, DATA_SAME_SIGN, SHAPE_ABS_NORMAL, .rms = 1},
    [DATA_SQUARE] = {{"square", "square-f32"},
                     DATA_SAME_SIGN,
                     SHAPE_NORMAL,
                     .rms = 1,
                     .in_sum = TERM_IS_A_SQUARED,
                     .source = TOLCAL_F32},
    [DATA_SQUARE_BF16] = {{"square-bf16", NULL},
                          DATA_SAME_SIGN,
                          SHAPE_NORMAL,
                          .rms = 1,
                          .in_sum = TERM_IS_A_SQUARED,
                          .source = TOLCAL_BF16},
    [DATA_SQUARE_FP8] = {{"square-fp8", NULL},
                         DATA_SAME_SIGN,
                         SHAPE_NORMAL,
                         .rms = 1,
                         .in_sum = TERM_IS_A_SQUARED,
                         .source = TOLCAL_E4M3},
    [DATA_EXP3] = {{"exp3", "attention"},
                   DATA_SAME_SIGN,
                   SHAPE_LOG_NORMAL,
                   .sigma = 3,
                   .rms = 8103.0839275753842},
    [DATA_SQUARE2] = {{"square2", NULL},
                      DATA_SAME_SIGN,
                      SHAPE_NORMAL,
                      .root_two = true,
                      .rms = 1,
                      .in_sum = TERM_IS_A_SQUARED,
                      .source = TOLCAL_F32},
    [DATA_SQUARE2_BF16] = {{"square2-bf16", NULL},
                           DATA_SAME_SIGN,
                           SHAPE_NORMAL,
                           .root_two = true,
                           .rms = 1,
                           .in_sum = TERM_IS_A_SQUARED,
                           .source = TOLCAL_BF16},
    [DATA_SQUARE2_FP8] = {{"square2-fp8", NULL},
                          DATA_SAME_SIGN,
                          SHAPE_NORMAL,
                          .root_two = true,
                          .rms = 1,
                          .in_sum = TERM_IS_A_SQUARED,
                          .source = TOLCAL_E4M3},
    [DATA_CENTRED] = {{"centred", NULL},
                      DATA_ZERO_MEAN,
                      SHAPE_UNIFORM,
                      .shift = -0.5F,
                      .rms = ROOT_THIRD / 2,
                      .held_out = true},
    [DATA_LAPLACE] =
        {{"laplace", NULL}, DATA_ZERO_MEAN, SHAPE_LAPLACE, .rms = ROOT_TWO, .held_out = true},
    [DATA_SHIFT] = {{"shifted", NULL},
                    DATA_OTHER,
                    SHAPE_NORMAL,
                    .shift = 0.75F,
                    .rms = 1.25,
                    .held_out = true},
    [DATA_EXPONENTIAL] = {{"exponential", NULL},
                          DATA_SAME_SIGN,
                          SHAPE_EXPONENTIAL,
                          .rms = ROOT_TWO,
                          .held_out = true},
    [DATA_EXP2] = {{"exp2", NULL},
                   DATA_SAME_SIGN,
                   SHAPE_LOG_NORMAL,
                   .sigma = 2,
                   .rms = 54.598150033144236,
                   .held_out = true},
    /* Truncation costs most when a typical term is about the size of the last bit kept, so a tensor
     * core's worst spread narrows as n grows. exp2 lies midway, and shows if these are too few. */
    [DATA_EXP1_25] = {{"exp1.25", NULL},
                      DATA_SAME_SIGN,
                      SHAPE_LOG_NORMAL,
                      .sigma = 1.25F,
                      .rms = 4.770733181967603},
    [DATA_EXP1_75] = {{"exp1.75", NULL},
                      DATA_SAME_SIGN,
                      SHAPE_LOG_NORMAL,
                      .sigma = 1.75F,
                      .rms = 21.380942759123343},
    [DATA_EXP2_25] = {{"exp2.25", NULL},
                      DATA_SAME_SIGN,
                      SHAPE_LOG_NORMAL,
                      .sigma = 2.25F,
                      .rms = 157.98498549518746},
    /* A function's arguments in turn; the sweep makes these itself. */
    [DATA_EVERY] = {{"every", NULL}, DATA_OTHER, SHAPE_NORMAL, .rms = 1},
};

const word_set data_words = WORD_SET("data", data_table);

narrowing narrowing_to(tolcal_dtype dtype)
{
    const number_format *const f = format_of(dtype);
    if (!dtype || !is_float(dtype) || f->precision >= 24)
        return (narrowing){0};
    return (narrowing){.lowest = (uint32_t)(f->min_exponent + 127) << 23,
                       .lift = (uint32_t)(24 - f->precision) << 23 | 0x400000U,
                       .max = (float)f->max};
}

/* A power of two, which changes no rounding, but fits exp(3 z) into the narrow types: z = 6.56
 * gives 2^28.4. e4m3 has no such room, and saturates at z = 3. */
static double range_gain(const data_info *d, tolcal_dtype dtype)
{
    if (d->shape != SHAPE_LOG_NORMAL)
        return 1;
    return power_of_two(dtype == TOLCAL_E4M3 || dtype == TOLCAL_E4M3FNUZ ? -4
                                                                         : 4 - 6 * (int)d->sigma);
}

static stream stream_of(int data, tolcal_dtype dtype, double gain, uint64_t case_key, int operand)
{
    const data_info *const d = &data_table[data];
    const bool low_bits = dtype == TOLCAL_F64 && !d->source;
    return (stream){.key = philox_64(case_key, (uint64_t)operand, 0),
                    .low_key = low_bits ? philox_64(case_key, (uint64_t)operand, 1) | 1 : 0,
                    .shape = d->shape,
                    .sigma = d->sigma,
                    .shift = d->shift,
                    .gain = (float)(gain * range_gain(d, dtype) * (d->root_two ? ROOT_TWO : 1)),
                    .source = narrowing_to(d->source),
                    .storage = narrowing_to(dtype)};
}

data_draw choose_streams(int data, tolcal_op op, tolcal_dtype dtype, int64_t n, uint64_t seed,
                         double gain)
{
    const data_info *const d = &data_table[data];
    /* In attention, the weights are exponentials and the values are not. */
    const int data_b = d->shape == SHAPE_LOG_NORMAL ? DATA_UNIFORM : data;
    const uint64_t key = philox_64(seed, (uint64_t)n, (uint64_t)data);
    const bool product = op == TOLCAL_DOT && d->in_sum != TERM_IS_A_SQUARED;
    data_draw draw = {.source = {.a = stream_of(data, dtype, gain, key, 0),
                                 .b = stream_of(data_b, dtype, gain, key, 1),
                                 .rule = product ? TERM_IS_A_TIMES_B : d->in_sum}};
    draw.scale_a = d->rms * draw.source.a.gain;
    draw.scale_b = data_table[data_b].rms * draw.source.b.gain;
    const double scales[] = {[TERM_IS_A] = draw.scale_a,
                             [TERM_IS_A_PLUS_B] = hypot(draw.scale_a, draw.scale_b),
                             [TERM_IS_A_TIMES_B] = draw.scale_a * draw.scale_b,
                             [TERM_IS_A_SQUARED] = sqrt(3) * draw.scale_a * draw.scale_a};
    draw.scale = scales[draw.source.rule];
    return draw;
}
