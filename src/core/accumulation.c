/* One kernel's error in adding up n terms. */
#include "core/accumulation.h"

#include "core/bound.h"
#include "core/spec.h"
#include "core/worst_case.h"

#define USUAL_PROMOTION 128 /* terms that libraries leave in an fp8 core */

/* A curve's value, out of its unit of u. Past its stall size it promises no more than it did there,
 * and the worst case takes over. The errors to expect go on growing: on same-sign data with the
 * additions into one accumulator, and on zero-mean data with their square root. */
static curve_value value_of(const error_model *model, const curve_choice *choice, int i,
                            curve_kind kind, double n, double p)
{
    const tolcal_spec *const s = &model->spec;
    const curve *const c = choice->curves[i];
    const device_curve *const device = chosen_device(choice, i);
    const tolcal_order order = order_of(c);
    const core_list cores = cores_of(c);
    double safe_n = n;
    if (model->terms == TERMS_ANY && device)
        safe_n = fmin(n, tolcal_device_stall_size(&device->found, order));
    else if (model->terms == TERMS_ANY)
        safe_n = fmin(n, tolcal_stall_size(order, s->acc, tolcal_shortest_block(&cores)));
    const double longer = tolcal_chain_length(order, n) / tolcal_chain_length(order, safe_n);
    const double u = unit_roundoff(format_of(acc_of(c)));
    const curve_value v = chosen_curve_at(choice, i, safe_n, p);
    if (kind == CURVE_RTOL)
        return (curve_value){
            .bound = v.bound * u, .typical = v.typical * u, .rms = fmin(v.rms * u * longer, 1)};
    return (curve_value){.bound = v.bound * u * sqrt(safe_n / n),
                         .typical = v.typical * u * sqrt(longer),
                         .rms = v.rms * u * sqrt(longer)};
}

/* A core that starts afresh every so many terms errs as it does on that many: its stretches' errors
 * are independent, and grow with them as the result does. Scaling each stretch and adding it into
 * f32 rounds twice more, relative to a running sum whose squares average half the result's. */
static curve_value promoted(const error_model *model, curve_value v, curve_kind kind,
                            double stretches, double p)
{
    const double walk = unit_roundoff(format_of(model->spec.acc)) * sqrt(stretches / 2 + 1);
    const double tail =
        normal_bound(p) * (kind == CURVE_ATOL ? 2 : 1); /* the sum's size varies too */
    return (curve_value){.bound = v.bound + tail * walk,
                         .typical = hypot(v.typical, tail * RMS_ROUNDING * walk),
                         .rms = hypot(v.rms, RMS_ROUNDING * walk)};
}

/* Notes if the curve that decides is extrapolated. */
static curve_value largest(const error_model *model, const curve_choice choices[2], curve_kind kind,
                           double n, double p, uint64_t *notes)
{
    curve_value most = {0};
    bool extrapolated = false;
    for (int i = 0; i < choices[kind].count; i++) {
        const curve *const c = choices[kind].curves[i];
        const bool is_core = strcmp(c->unit, unit_name(TOLCAL_FMA)) != 0;
        const double terms = is_core ? terms_in_core(&model->spec, n) : n;
        curve_value v = value_of(model, &choices[kind], i, kind, terms, p);
        if (terms < n)
            v = promoted(model, v, kind, ceil(n / terms), p);
        if (v.bound > most.bound)
            extrapolated = terms < c->n_min || terms > c->n_max;
        most.bound = fmax(most.bound, v.bound);
        most.typical = fmax(most.typical, v.typical);
        most.rms = fmax(most.rms, v.rms);
    }
    if (extrapolated)
        *notes |= TOLCAL_EXTRAPOLATED;
    return most;
}

/* Roundings that fall once on each term, or on each partial sum, relative to what they round. */
typedef struct {
    double worst;
    double spread; /* no less than their standard deviation */
    double rms;    /* what to expect, with any bias */
} roundings;

static void add_roundings(kernel_error *e, const tolcal_spec *s, roundings r, double n)
{
    /* Bernstein's form: Gaussian for long sums, exponential where one product can dominate. */
    const double p = output_probability(s);
    const double deviations = normal_bound(p) + 2 * log(2 / p) / sqrt(n);
    e->zero_mean.bound += e->deterministic ? r.worst * sqrt(n) : r.spread * deviations;
    e->zero_mean.rms = hypot(e->zero_mean.rms, r.rms);
    e->same_sign.bound += r.worst;
    e->same_sign.rms = hypot(e->same_sign.rms, r.rms);
}

/* Cutting inputs to tf32, or to an accumulator that is narrower than they are. */
static roundings input_roundings(const tolcal_spec *s)
{
    const number_format *const acc = format_of(s->acc);
    const double operands = s->op == TOLCAL_DOT ? 2 : 1;
    double step = 0; /* the largest relative distance between neighbouring values */
    double worst = 0;
    if (format_of(s->dtype)->padded || format_of(s->dtype_b)->padded) {
        step = 2 * unit_roundoff(format_of(TOLCAL_TF32));
        worst = step; /* some libraries truncate */
    } else if (is_float(s->dtype) && format_of(s->dtype)->precision > acc->precision) {
        step = 2 * unit_roundoff(acc);
        worst = step / 2;
    }
    /* Each error is uniform over one step. Truncation's mean is in proportion to the result, so
     * rtol covers it. Two truncated operands are each 0.36 steps too small on average, with a
     * deviation of 0.22: together an RMS of 0.79 steps, which is 0.4 of their worst case. */
    return (roundings){.worst = operands * worst,
                       .spread = step * sqrt(operands / 12),
                       .rms = 0.4 * operands * worst};
}

static roundings partial_roundings(const tolcal_spec *s, double n)
{
    const double u = unit_roundoff(format_of(s->partial));
    if (u <= unit_roundoff(format_of(s->acc)))
        return (roundings){0};
    /* Each partial sum is rounded, and libraries may keep their running total in that type too. The
     * parts' squares add up to one squared result, and the totals' to (parts + 1) / 2 of it. */
    const double parts = fmin((double)s->split_k, n);
    const double spread = u * sqrt(1 + (parts + 1) / 2);
    /* RMS_ROUNDING, with a twentieth more for so few values not filling their binades evenly. */
    return (roundings){.worst = u * parts, .spread = spread, .rms = 0.45 * spread};
}

static kernel_error from_curves(const error_model *model, const curve_choice choices[2], double n)
{
    const tolcal_spec *const s = &model->spec;
    /* The largest of all outputs is below this quantile half the time. */
    const double median = -expm1(-log(2) / (double)s->outputs);
    kernel_error e = {0};
    uint64_t unused = 0;
    e.zero_mean = largest(model, choices, CURVE_ATOL, n, output_probability(s), &e.notes);
    e.same_sign = largest(model, choices, CURVE_RTOL, n, output_probability(s), &e.notes);
    e.zero_mean.typical = largest(model, choices, CURVE_ATOL, n, median, &unused).typical;
    return e;
}

/* Same-sign terms drop off an accumulator that is about 1 / (16 u) times their size. A zero-mean
 * sum grows only as the root of its additions, and so takes the square of that many; unless they
 * round outwards, which by then makes any sum grow by itself. */
static bool can_stall(const error_model *model, tolcal_order order, double n)
{
    const double size = tolcal_kernel_stall_size(&model->spec, &model->cores, order);
    double additions = tolcal_stall_size(TOLCAL_SERIAL, model->spec.acc, 1);
    if (is_probed(&model->cores.found))
        additions = fmin(additions, tolcal_device_stall_size(&model->cores.found, TOLCAL_SERIAL));
    if (model->terms == TERMS_MIXED)
        return n > size * (model->cores.found.rounding > ROUNDS_ZERO ? 1 : additions);
    return model->terms == TERMS_ANY && n > size;
}

/* The squares of all partial sums, over that of the result, when they climb evenly towards it. One
 * accumulator's add up to n / 3. A tree's runs and levels add little, and the parallel order's
 * worst is an atomic for every 128 terms. */
static double partial_squares(tolcal_order order, double n)
{
    if (order == TOLCAL_SERIAL)
        return n / 3 + 1;
    const double tree = fmin(n, RUN_LENGTH) / 3 + 2;
    return order == TOLCAL_TREE ? tree : tree + n / TERMS_PER_ATOMIC / 3;
}

/* The relative error of a sum that drifts although its terms' signs are mixed. IEEE roundings are
 * then unbiased, and each is within u of its partial sum, so they add up as a random walk. A tensor
 * core cuts each block's result, on average by half a step of an accumulator that is half way. */
static curve_value drifting_error(const error_model *model, tolcal_order order, double n)
{
    const tolcal_spec *const s = &model->spec;
    const double u = unit_roundoff(format_of(s->acc));
    const double walk = u * sqrt(partial_squares(model->cores.count ? TOLCAL_SERIAL : order, n));
    double cut = 0;
    for (int i = 0; i < model->cores.count; i++)
        cut = fmax(cut, ceil(terms_in_core(s, n) / model->cores.cores[i]->block) *
                            result_loss(model->cores.cores[i], s->acc) / 4);
    return (curve_value){.bound = normal_bound(output_probability(s)) * walk / sqrt(3) + 2 * cut,
                         .rms = hypot(RMS_ROUNDING * walk, cut)};
}

/* The same on a probed device. Each biased addition loses half a step of an accumulator that is
 * half way, and a truncated product loses half of the most that it can. What narrow partial sums
 * lose depends on how many there are, which only the curves know. */
static curve_value device_drifting_error(const error_model *model, tolcal_order declared, double n)
{
    const arithmetic *const found = &model->cores.found;
    const tolcal_order order = order_held_to(found, declared);
    if (found->partial_bits)
        return (curve_value){.bound = INFINITY, .rms = INFINITY};
    const double walk = addition_loss(found) * sqrt(partial_squares(order, n));
    double cut = has_biased_terms(found) ? loss_of(found->term_bits) / 2 : 0;
    if (has_biased_sums(found)) {
        const double chain = tolcal_chain_length(order, n);
        cut += (chain / 4 + log2(n / chain) / 2) * addition_loss(found);
    }
    return (curve_value){.bound = normal_bound(output_probability(&model->spec)) * walk / sqrt(3) +
                                  2 * cut,
                         .rms = hypot(RMS_ROUNDING * walk, cut)};
}

static void apply_signs(kernel_error *e, const error_model *model, tolcal_order order, double n)
{
    if (model->terms == TERMS_MIXED) {
        /* A few terms share a sign by chance, and a core's cuts then all go one way. Or one term is
         * most of the result, and so what was cut off its factors is in proportion to that. */
        const double by_chance = fmin(normal_bound(output_probability(&model->spec)) / sqrt(n), 1);
        const double kept = has_bias(model) || model->cores.found.term_bits ? by_chance : 0;
        e->same_sign = (curve_value){.bound = kept * e->same_sign.bound};
    } else if (model->terms == TERMS_DRIFTING) {
        const bool by_device = is_probed(&model->cores.found) && !model->cores.count;
        if (model->unknown_core && !by_device)
            return;
        const curve_value drifting =
            by_device ? device_drifting_error(model, order, n) : drifting_error(model, order, n);
        e->same_sign.bound = fmin(e->same_sign.bound, drifting.bound);
        e->same_sign.rms = fmin(e->same_sign.rms, drifting.rms);
    }
}

/* The worst case caps the curves, and stands in for them where they are missing or do not hold. */
static void apply_worst_case(kernel_error *e, const error_model *model,
                             const curve_choice choices[2], tolcal_order order, double n)
{
    const tolcal_spec *const s = &model->spec;
    const double worst = tolcal_worst_case(s, &model->cores, order, n);
    const bool stalls = can_stall(model, order, n);
    if (stalls)
        e->notes = TOLCAL_STALLS | TOLCAL_WORST_CASE;
    if (choices[CURVE_ATOL].incomplete || choices[CURVE_RTOL].incomplete)
        e->notes |= TOLCAL_UNCALIBRATED;

    if (choices[CURVE_RTOL].incomplete)
        e->same_sign.bound = worst;
    else if (!model->unknown_core || (is_probed(&model->cores.found) && !model->cores.count))
        e->same_sign.bound = fmin(e->same_sign.bound, worst);
    const arithmetic *const found = &model->cores.found;
    const double last_rounding = fmax(addition_loss(found), loss_of(found->partial_bits));
    e->same_sign.bound =
        fmax(e->same_sign.bound, fmax(last_rounding, unit_roundoff(format_of(s->acc))));

    /* The magnitudes add up to at most n * scale, which is sqrt(n) RMS results. */
    e->deterministic = s->worst_case || stalls || choices[CURVE_ATOL].incomplete;
    if (s->worst_case) {
        e->zero_mean.bound = worst * sqrt(n);
        e->notes = TOLCAL_WORST_CASE;
    } else if (e->deterministic) {
        e->zero_mean.bound = fmax(e->zero_mean.bound, worst * sqrt(n));
    }
}

kernel_error tolcal_kernel_error(const error_model *model, const curve_choice choices[2],
                                 tolcal_order order, double n)
{
    const tolcal_spec *const s = &model->spec;
    assert(n >= 1 && is_float(s->acc));
    if (model->terms == TERMS_EXACT)
        return (kernel_error){0};
    kernel_error e = from_curves(model, choices, n);
    for (int i = 0; i < model->cores.count; i++)
        if (model->cores.cores[i]->result_bits < 23 && !s->promote_every && s->acc == TOLCAL_F32 &&
            n > USUAL_PROMOTION)
            e.notes |= TOLCAL_UNPROMOTED;
    apply_signs(&e, model, order, n);
    apply_worst_case(&e, model, choices, order, n);

    const roundings inputs = input_roundings(s);
    const roundings partials = partial_roundings(s, n);
    add_roundings(&e, s, inputs, n);
    add_roundings(&e, s, partials, n);
    const double largest_added =
        hypot(inputs.rms, partials.rms) * normal_bound(1 / (double)s->outputs);
    e.zero_mean.typical = hypot(e.zero_mean.typical, largest_added);
    return e;
}
