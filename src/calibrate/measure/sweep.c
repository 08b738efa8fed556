/* Trying a function on its arguments. */
#include "calibrate/measure/sweep.h"

#include <float.h>

#include "calibrate/measure/reference.h"
#include "calibrate/probe/argument.h"

/* Every so many of a binade's samples, one is spent near an end of it instead, at a distance of 0,
 * 1, 2, 4 ... steps. Formulas go wrong near powers of two: a logarithm near 1, for one. */
#define END_SAMPLE_EVERY 64
#define END_DISTANCES (FRACTION_BITS + 1)

_Static_assert(FEWEST_SAMPLED / BINADES >= INT64_C(2) * END_DISTANCES * END_SAMPLE_EVERY,
               "a sample reaches both ends");

int64_t sweep_trials(tolcal_dtype dtype, int64_t asked)
{
    int64_t trials = FEWEST_SAMPLED;
    while (trials < min_i64(asked, all_arguments(TOLCAL_F32)))
        trials *= 2;
    return format_of(dtype)->bytes < 4 ? all_arguments(dtype) : trials;
}

static uint32_t sampled_bits(const test_case *c, uint64_t seed, int64_t trial)
{
    const int64_t per_binade = c->trials / BINADES;
    const int64_t end_sample = trial % per_binade / END_SAMPLE_EVERY;
    if (trial % END_SAMPLE_EVERY == 0 && end_sample < INT64_C(2) * END_DISTANCES) {
        const uint32_t start = (uint32_t)(trial / per_binade) << FRACTION_BITS;
        const uint32_t distance = 1U << end_sample % END_DISTANCES >> 1;
        return start +
               (end_sample < END_DISTANCES ? distance : (1U << FRACTION_BITS) - 1 - distance);
    }
    const uint64_t stride = (uint64_t)sweep_stride(c);
    return (uint32_t)((uint64_t)trial * stride +
                      (philox_64(seed, (uint64_t)trial, 0) & (stride - 1)));
}

/* One problem's worth of arguments. */
typedef struct {
    float arguments[SWEEP_CHUNK], results[SWEEP_CHUNK];
    uint32_t stored[2 * SWEEP_CHUNK]; /* the arguments in their own type and layout */
    function_tally tally;
} chunk;

VECTORISED static void fill_consecutive(uint32_t first, float *arguments)
{
    for (uint32_t i = 0; i < SWEEP_CHUNK; i++)
        arguments[i] = float_from_bits(first + i);
}

static tolcal_operand choose_arguments(const sampler *s, const test_case *c, int64_t first,
                                       chunk *k)
{
    const number_format *const f = format_of(c->dtype);
    const int64_t gap = layout_table[c->layout].strided ? 2 : 1;
    if (f->bytes == 2)
        for (uint32_t i = 0; i < SWEEP_CHUNK; i++)
            k->arguments[i] = (float)decode_small(f, i);
    else if (sweep_stride(c) == 1)
        fill_consecutive((uint32_t)first, k->arguments);
    else
        for (int64_t i = 0; i < SWEEP_CHUNK; i++)
            k->arguments[i] = float_from_bits(sampled_bits(c, s->seed, first + i));

    if (f->bytes == 4 && gap == 1)
        return (tolcal_operand){k->arguments, SWEEP_CHUNK, 1, 1};
    for (uint32_t i = 0; i < SWEEP_CHUNK; i++)
        store_bits(f, k->stored, i * gap, f->bytes == 2 ? i : float_bits(k->arguments[i]));
    return (tolcal_operand){k->stored, SWEEP_CHUNK * gap, gap, gap};
}

typedef struct {
    double ulps, absolute;
    bool is_ordinary; /* no result was flushed, or is far off */
} block_errors;

/* What tally_argument() would find in a block of normal f32 arguments, if all is ordinary. Errors
 * are never negative, so their bits are ordered as they are; integers let the loop vectorise. */
VECTORISED static block_errors largest_errors(double coarsest, const float *results,
                                              const double *exact)
{
    int64_t ulps = 0;
    int64_t absolute = 0;
    int64_t unusual = 0;
    for (int i = 0; i < REFERENCE_BLOCK; i++) {
        const double result = results[i];
        const double rounded = (float)exact[i];
        const double size = fabs(exact[i]);
        const bool is_rightly_infinite = (result == rounded) & (fabs(result) == INFINITY);
        const bool is_rightly_nan = (result != result) & (size != size);
        const double error = (is_rightly_infinite | is_rightly_nan) ? 0 : fabs(result - exact[i]);
        /* 2^23 / 2^exponent, made from the exponent's bits, since dividing is slow. */
        const double clamped = smaller(larger(size, FLT_MIN), FLT_MAX);
        const double per_step = double_from_bits(((uint64_t)(2046 + FRACTION_BITS) << 52) -
                                                 double_bits(binade(clamped)));
        const bool is_near = error <= coarsest * larger(clamped, 1);
        const bool is_flushed = (result == 0) & (rounded != 0);
        unusual |= is_flushed | !is_near;
        ulps = max_i64(ulps, (int64_t)double_bits(error * per_step));
        absolute = max_i64(absolute, (int64_t)double_bits(error));
    }
    return (block_errors){double_from_bits((uint64_t)ulps), double_from_bits((uint64_t)absolute),
                          !unusual};
}

/* A block of f32 arguments lies in one binade. */
static void tally_block(const test_case *c, const float *arguments, const float *results,
                        function_tally *t)
{
    const bool is_f32 = c->dtype == TOLCAL_F32;
    double exact[REFERENCE_BLOCK];
    if (is_f32 && sweep_stride(c) == 1 && isfinite(*arguments))
        exact_on_consecutive(c->op, arguments, exact);
    else
        for (int i = 0; i < REFERENCE_BLOCK; i++)
            exact[i] = tolcal_op_table[c->op].evaluate(arguments[i], 0);

    if (is_f32 && isnormal(*arguments)) {
        binade_errors *const b = &t->binades[binade_of(float_bits(*arguments))];
        const block_errors e = largest_errors(coarsest_for(c), results, exact);
        /* Arguments come in rising order of their bits, so a tie is no new worst. */
        if (e.is_ordinary && e.ulps <= ORDINARY_ULPS && (float)e.ulps <= t->max_ulps) {
            b->ulps = larger(b->ulps, e.ulps);
            b->ordinary_ulps = larger(b->ordinary_ulps, e.ulps);
            b->absolute = larger(b->absolute, e.absolute);
            return;
        }
    }
    for (int i = 0; i < REFERENCE_BLOCK; i++)
        tally_argument(c, arguments[i], results[i], exact[i],
                       &t->binades[binade_of(float_bits(arguments[i]))], t);
}

static bool sweep_chunk(const sampler *s, const test_case *c, int64_t first, chunk *k)
{
    tolcal_problem p = problem_of(c);
    p.rows = SWEEP_CHUNK;
    p.columns = p.n = 1;
    p.a = choose_arguments(s, c, first, k);
    p.out = k->results;
    memset(k->results, UNWRITTEN, sizeof k->results);
    if (!backend_compute(s->backend, &p))
        return false;
    for (int i = 0; i < SWEEP_CHUNK; i += REFERENCE_BLOCK)
        tally_block(c, k->arguments + i, k->results + i, &k->tally);
    return true;
}

bool sweep_function(const sampler *s, const test_case *c, int64_t first, int64_t count,
                    function_tally *t)
{
    bool ok = true;
#pragma omp parallel reduction(&& : ok)
    {
        chunk *const k = allocate(1, sizeof *k);
#pragma omp for schedule(monotonic : dynamic) nowait
        for (int64_t start = first; start < first + count; start += SWEEP_CHUNK)
            ok = ok && sweep_chunk(s, c, start, k);
#pragma omp critical(tally)
        merge_function_tallies(t, &k->tally);
        free(k);
    }
    return ok;
}
