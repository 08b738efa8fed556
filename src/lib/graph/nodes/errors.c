/* Making the ops' own errors in a rerun. docs/method.md gives the reasons. */
#include "lib/graph/nodes/errors.h"

#include <stdlib.h>

#include "core/own_device.h"
#include "lib/noise/rounding.h"

static uint64_t features_of(tolcal_op op, tolcal_dtype a, const tolcal_noise *e)
{
    if (is_pointwise(op))
        return e->relative > 0 ? TOLCAL_HAS_FUNCTION : 0;
    if (op != TOLCAL_DOT || !a || !is_float(a) || a == TOLCAL_F64)
        return TOLCAL_HAS_SUM;
    return TOLCAL_HAS_SUM | (a == TOLCAL_F32 ? TOLCAL_HAS_F32_PRODUCT : TOLCAL_HAS_NARROW_PRODUCT);
}

tolcal_status tolcal_find_noise(step *s, tolcal_op op, int64_t n)
{
    tolcal_trial *const trial = s->trial;
    const graph_node *const node = s->node;
    tolcal_spec words = *trial->spec;
    words.acc = node->acc ? node->acc : words.acc;
    words.unit = node->unit ? node->unit : words.unit;
    /* The spec's order is that of the sums. Products and atomics take their terms one by one. */
    const bool is_serial = node->operands[1] != 0;
    words.order = node->order ? node->order : (is_serial ? TOLCAL_SERIAL : words.order);
    const tolcal_dtype a = op == TOLCAL_DOT ? operand_node(s, 0)->dtype : node->dtype;
    const tolcal_dtype b = op == TOLCAL_DOT ? operand_node(s, 1)->dtype : node->dtype;
    if (is_function(op) && tolcal_op_table[op].ulps > 0 && tolcal_has_own_device(words.profile))
        tolcal_finite_range(&s->x[0].v, &words.low, &words.high);

    tolcal_noise *const e = s->error->noise = malloc(sizeof *e);
    if (!e)
        return TOLCAL_NO_MEMORY;
    if (tolcal_size_noise(&words, op, a, b, n, e))
        return invalid(trial->text, "%.200s", e->message);
    s->error->has_error = s->error->is_noisy = e->worst > 0;
    trial->notes |= e->notes;
    trial->has |= features_of(op, a, e) | (node->dtype == TOLCAL_F64 ? TOLCAL_HAS_F64 : 0);
    trial->profile = e->profile ? e->profile : trial->profile;
    return TOLCAL_OK;
}

/* SplitMix64's finaliser. */
uint32_t tolcal_key_of(const step *s, uint32_t purpose, bool for_all)
{
    uint64_t x = (s->trial->seed << 32 | (uint64_t)s->id << 4 | purpose) * 0x9e3779b97f4a7c15U;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9U;
    const uint32_t key = (uint32_t)((x ^ x >> 27) * 0x94d049bb133111ebU >> 32);
    return for_all ? key : key + s->slice_key;
}

HOST_DEVICE void round_values(const number_format *f, uint32_t key, uint32_t stride, int count,
                              const double *exact, double *rounded)
{
    const double lowest = power_of_two(f->min_exponent);
    const double relative = 2 * unit_roundoff(f);
    const double limit = f->max + step_at(f, f->max) / 2;
    const double kept_within = stride ? 0 : ALL_BUT_EXACT;
    const double beyond = overflowed(f, 1);
#pragma omp simd
    for (int i = 0; i < count; i++) {
        const double x = exact[i];
        const double spacing = larger(binade(x), lowest) * relative;
        const double y =
            x + rounding_error(x, spacing, uniform_at(key, (uint32_t)i * stride), kept_within);
        rounded[i] = fabs(x) >= limit ? copysign(beyond, x) : y;
    }
}

/* Each constant stride compiles to a loop of its own. */
VECTORISED static void round_on_shifted_grids(const number_format *f, uint32_t key, bool one_grid,
                                              int64_t count, const double *exact, double *rounded)
{
    for (int64_t first = 0; first < count; first += CHUNK) {
        const int length = (int)min_i64(count - first, CHUNK);
        if (one_grid)
            round_values(f, key, 0, length, exact + first, rounded + first);
        else
            round_values(f, key + (uint32_t)first, 1, length, exact + first, rounded + first);
    }
}

void tolcal_round_noisily(const step *s, int64_t first, int64_t count, const double *exact,
                          double *rounded)
{
    const bool one_grid = s->trial->shared;
    if (s->node->dtype == TOLCAL_F64)
        memmove(rounded, exact, (size_t)count * sizeof *rounded);
    else
        round_on_shifted_grids(format_of(s->node->dtype),
                               tolcal_key_of(s, 0, one_grid) + (one_grid ? 0 : (uint32_t)first),
                               one_grid, count, exact, rounded);
}

tolcal_status tolcal_begin_sums(step *s, tolcal_op op, int64_t n)
{
    own_error *const error = s->error;
    const tolcal_status status = tolcal_find_noise(s, op, n);
    if (status)
        return status;
    const size_t count = (size_t)s->shape->count + 1;
    error->is_noisy = false; /* until an output has noise */
    error->terms = (double)n;
    error->deviation_at = calloc(count, sizeof(double));
    error->bias_at = calloc(count, sizeof(double));
    return error->deviation_at && error->bias_at ? TOLCAL_OK : TOLCAL_NO_MEMORY;
}

void tolcal_size_sums(step *s, int64_t first, int count, const term_summary *terms)
{
    own_error *const error = s->error;
    double *const deviations = error->deviation_at + first;
    double biases[CHUNK];
    bool is_biased = false;
    tolcal_sum_noise(error->noise, error->terms, s->node->function == TOLCAL_MEAN, count, terms,
                     (const double *)s->out.v.array.data + first, deviations, biases);
    for (int i = 0; i < count && !error->is_noisy; i++)
        error->is_noisy = deviations[i] > 0;
    for (int i = 0; i < count && !is_biased; i++)
        is_biased = biases[i] != 0;
    if (is_biased) /* else these pages need never be touched */
        memcpy(error->bias_at + first, biases, (size_t)count * sizeof *biases);
    error->is_biased |= is_biased;
}

VECTORISED static void add_deviations(const double *deviations, uint32_t key, double largest,
                                      int64_t count, const double *exact, double *noisy)
{
#pragma omp simd
    for (int64_t i = 0; i < count; i++) {
        const double y =
            exact[i] + deviations[i] * UNIFORM_TO_DEVIATIONS * uniform_at(key, (uint32_t)i);
        noisy[i] = fabs(y) > largest ? copysign(INFINITY, y) : y;
    }
}

tolcal_status tolcal_perturb_sums(step *s)
{
    const own_error *const error = s->error;
    const double *exact;
    double *const values = tolcal_rewrite_result(s, &exact);
    if (!values)
        return TOLCAL_NO_MEMORY;
    add_deviations(error->deviation_at, tolcal_key_of(s, 2, false), format_of(s->node->dtype)->max,
                   s->shape->count, exact, values);
    const double share = 1 + 2 * uniform_at(tolcal_key_of(s, 1, true), 0);
    for (int64_t i = 0; error->is_biased && i < s->shape->count; i++)
        values[i] -= share * error->bias_at[i];
    return TOLCAL_OK;
}
