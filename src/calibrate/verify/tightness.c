/* How much looser than necessary atol and rtol are, at a rate that can be measured directly. */
#include <inttypes.h>

#include "calibrate/verify/verify.h"
#include "io/diag.h"

#define RATE 1e-3
#define DENSE_LADDER 256 /* below this, the binade matters enough to take three sizes in each */

typedef struct {
    double needed[2][TOLCAL_SERIAL + 1]; /* the largest quantile so far, by kind and order */
    double worst[2][TOLCAL_SERIAL + 1];  /* the largest ratio of tolerance to that, */
    int64_t where[2][TOLCAL_SERIAL + 1]; /* and its n */
} ladder;

/* Raises what each order needs, and each looser one, to the quantiles measured on one data. */
static bool measure_rung(verification *v, test_case c, ladder *l)
{
    const curve_kind kind = c.data == DATA_RANDN ? CURVE_ATOL : CURVE_RTOL;
    const double unit =
        unit_roundoff(format_of(c.acc)) * (kind == CURVE_ATOL ? sqrt((double)c.n) : 1);
    case_list cases = {0};
    bool ok = true;
    for (int order = TOLCAL_TREE; order <= TOLCAL_SERIAL; order++) {
        c.order = (tolcal_order)order;
        add_covered_kernels(v, &c, kind, &cases);
    }
    for (int64_t i = 0; ok && i < cases.count;) {
        const case_group group = group_at(&v->sampler, cases.items + i, cases.count - i, 1);
        tally tallies[MAX_KERNELS];
        ok = tally_trials(&v->sampler, &group, 0, c.trials, tallies);
        for (int k = 0; k < group.count; k++)
            for (int order = (int)group.cases[k].order; order <= TOLCAL_SERIAL; order++)
                l->needed[kind][order] =
                    fmax(l->needed[kind][order], unit * tally_quantile(&tallies[k], RATE));
        i += group.count;
    }
    free(cases.items);
    return ok;
}

static void compare_rung(const verification *v, const test_case *c, ladder *l)
{
    for (int order = TOLCAL_TREE; order <= TOLCAL_SERIAL; order++) {
        const tolcal_spec spec = {.op = c->op,
                                  .dtype = c->dtype,
                                  .order = (tolcal_order)order,
                                  .n = c->n,
                                  .outputs = 1,
                                  .false_alarm = RATE,
                                  .reference = TOLCAL_EXACT,
                                  .profile = v->profile};
        tolcal_tolerance t;
        tolcal_answer(&spec, v->fallback, &t);
        for (int kind = CURVE_ATOL; kind <= CURVE_RTOL; kind++) {
            const double ratio = (kind == CURVE_ATOL ? t.atol : t.rtol) / l->needed[kind][order];
            if (isfinite(ratio) && ratio > l->worst[kind][order] &&
                profile_covers(v, &spec, (curve_kind)kind)) {
                l->worst[kind][order] = ratio;
                l->where[kind][order] = c->n;
            }
        }
    }
}

/* Squares of narrow values add up exactly in f64. */
static bool is_exact(const test_case *c)
{
    return c->acc == TOLCAL_F64 && data_table[c->data].source &&
           data_table[c->data].source != TOLCAL_F32;
}

static bool climb(verification *v, test_case c, ladder *l)
{
    /* A framework's inputs must be sent to it, which takes ten times as long as making them. */
    const bool slow = is_framework(v->sampler.backend);
    const int64_t highest = (v->quick ? 64 : 8192) / (slow ? 8 : 1);
    c.trials = v->quick ? 30000 : 40000;
    for (int64_t low = 2; low < highest; low *= 2) {
        const int64_t steps = low < DENSE_LADDER ? min_i64(low - 1, 3) : 2;
        for (int64_t step = 0; step < steps; step++) {
            const int64_t from = low + 1 + (low - 1) * step / steps;
            c.n = from + random_below(v, low + 1 + (low - 1) * (step + 1) / steps - from);
            for (c.data = DATA_RANDN; c.data < DATA_CENTRED; c.data++)
                if (!is_exact(&c) && !measure_rung(v, c, l))
                    return false;
            compare_rung(v, &c, l);
        }
    }
    return true;
}

bool print_tightness(FILE *out, verification *v)
{
    bool heading = false;
    for (int i = 0; i < 4; i++) {
        const tolcal_dtype dtype = i % 2 ? TOLCAL_F64 : TOLCAL_F32;
        char unused[TOLCAL_MESSAGE_SIZE];
        tolcal_spec words = {i / 2 ? TOLCAL_DOT : TOLCAL_SUM, dtype, .acc = dtype,
                             .profile = v->profile};
        tolcal_resolve_spec(&words, unused);
        const test_case c = {.op = words.op, .dtype = dtype, .acc = dtype, .unit = words.unit};
        ladder l = {0};
        show_progress("measuring tightness", i / 4.0);
        if ((!v->only || v->only == c.op) && !climb(v, c, &l))
            return false;
        show_progress("", 1);
        for (int order = TOLCAL_TREE; order <= TOLCAL_SERIAL; order++)
            for (int kind = CURVE_ATOL; kind <= CURVE_RTOL; kind++) {
                if (l.worst[kind][order] == 0)
                    continue;
                if (!heading)
                    fprintf(out,
                            "Each tolerance over the quantile measured at %g, at the size where "
                            "that is largest:\n",
                            RATE);
                heading = true;
                fprintf(out, "tightness %s %s %-8s %s %5.2f at n=%" PRId64 "\n", op_name(c.op),
                        dtype_name(dtype), order_name((tolcal_order)order),
                        tolcal_word_name(&tolcal_curve_kinds, kind), l.worst[kind][order],
                        l.where[kind][order]);
            }
    }
    if (heading)
        fputc('\n', out);
    return true;
}
