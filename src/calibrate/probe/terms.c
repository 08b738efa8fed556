/* Placing terms, reading roundings, and running the experiments on a sum or a product in turn. */
#include "calibrate/probe/terms.h"

#include "io/diag.h"

/* Leaves f16 a factor of two below its largest power of two, and 38 bits above its smallest. */
#define BIG 0x1p14

/* A correct RDNA3 is up to two steps of f32 off even where a sum is exact. */
#define SLIP 0x1p-22

static bool holds_value(const prober *p, tolcal_dtype dtype, double x)
{
    const number_format *const f = format_of(dtype);
    const bool is_subnormal = fabs(x) < power_of_two(f->min_exponent);
    return round_to(f, x) == x && !(is_subnormal && p->found.flushes);
}

/* A term of a dot is `term / second` times this power of two. */
static double second_factor(const prober *p, double term)
{
    return p->batch.c.op == TOLCAL_DOT ? power_of_two(ilogb(term) / 2) : 1;
}

bool can_place(const prober *p, double term)
{
    const tolcal_problem types = problem_of(&p->batch.c);
    const double second = second_factor(p, term);
    return holds_value(p, types.dtype, term / second) && holds_value(p, types.dtype_b, second);
}

bool place_term(prober *p, int64_t row, int64_t k, double term)
{
    if (!can_place(p, term))
        return false;
    const int64_t at = row * p->batch.c.n + k;
    p->batch.b[at] = second_factor(p, term);
    p->batch.a[at] = term / p->batch.b[at];
    return true;
}

bool has_kept(double result, double exact, double last, double size)
{
    return fabs(result - exact) < fmin(last / 2, SLIP * size);
}

int most_bits_kept(prober *p, bool (*holds)(prober *p, int bits), int fewest, int most)
{
    if (holds(p, most)) /* as it does on most devices */
        return most;
    if (fewest >= most || !holds(p, fewest))
        return 0;
    int kept = fewest;
    int lost = most;
    while (lost - kept > 1) {
        const int bits = (kept + lost) / 2;
        if (holds(p, bits))
            kept = bits;
        else
            lost = bits;
    }
    return kept;
}

unsigned rules_that_fit(double exact, double error, double step)
{
    unsigned rules = 0;
    if (fabs(error) <= step / 2)
        rules |= 1U << ROUNDS_NEAREST;
    if (error * exact <= 0)
        rules |= 1U << ROUNDS_ZERO;
    if (error >= 0)
        rules |= 1U << ROUNDS_UP;
    if (error <= 0)
        rules |= 1U << ROUNDS_DOWN;
    return rules;
}

int first_rule(unsigned rules)
{
    for (int rule = ROUNDS_NEAREST; rule < ROUNDS_OTHER; rule++)
        if (rules >> rule & 1)
            return rule;
    return ROUNDS_OTHER;
}

static bool run_experiments(const backend *b, const test_case *c, bool may_decline,
                            probe_result *result)
{
    assert(c->n >= FEWEST_PROBED_TERMS);
    const arithmetic ieee = tolcal_ieee_arithmetic(c->dtype, c->acc, TOLCAL_TREE);
    prober p = {.batch = new_batch(b, c, PROBE_ROWS), .big = BIG, .found = ieee};
    p.batch.may_decline = may_decline;
    while (!can_place(&p, p.big))
        p.big /= 2;
    probe_flushing(&p);
    *result = (probe_result){.found = ieee, .fault = probe_accumulator(&p)};
    if (!result->fault) {
        probe_rounding(&p);
        result->fault = probe_factors(&p);
    }
    if (!result->fault) {
        result->chain = probe_order(&p);
        result->found = p.found;
    }
    if (p.batch.outcome == CALL_DECLINED)
        *result = (probe_result){.found = ieee};
    free_batch(&p.batch);
    return !has_failed(&p.batch);
}

bool probe_reduction(const backend *b, const test_case *c, probe_result *result)
{
    return run_experiments(b, c, false, result);
}

bool probe_unplanned(const backend *b, const test_case *c, probe_result *result)
{
    return run_experiments(b, c, true, result);
}

bool probe_repeats(const backend *b, const test_case *c, bool *repeats)
{
    const tolcal_problem types = problem_of(c);
    probe_batch batch = new_batch(b, c, PROBE_ROWS);
    double first[PROBE_ROWS];
    for (int64_t i = 0; i < PROBE_ROWS * c->n; i++) {
        /* Terms of many sizes, so that even narrow ones round. */
        const uint64_t random = probe_random(0, i);
        const double x = ldexp((double)(random >> 11) * 0x1p-52 - 1, -(int)(random % 16));
        batch.a[i] = round_to(format_of(types.dtype), x);
        batch.b[i] = round_to(format_of(types.dtype_b), 1 + fabs(x));
    }
    run_batch(&batch);
    memcpy(first, batch.results, sizeof first);
    run_batch(&batch);
    *repeats = true;
    for (int row = 0; row < PROBE_ROWS; row++)
        *repeats &= double_bits(first[row]) == double_bits(batch.results[row]);
    free_batch(&batch);
    return !has_failed(&batch);
}
