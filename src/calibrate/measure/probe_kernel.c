/* Probing one op in one type, with no plan to say how the back end computes it. */
#include "calibrate/measure/probe_kernel.h"

#include "calibrate/measure/arithmetic.h"
#include "calibrate/measure/cores.h"
#include "calibrate/measure/sample_arrays.h"
#include "calibrate/measure/sweep.h"
#include "calibrate/store/ranges.h"
#include "core/spec.h"
#include "core/tensor_core.h"
#include "io/diag.h"

static const int64_t sizes[] = {16, 256, LONGEST_PROBED};

/* In rows, down columns, and as a matrix. */
static void add_layouts(const backend *b, test_case c, case_list *kernels)
{
    const int layouts[] = {LAYOUT_ROWS, LAYOUT_COLUMNS, tolcal_word_find(&layout_words, "nn")};
    for (int i = 0; i < COUNT_OF(layouts); i++) {
        c.layout = layouts[i];
        if (!case_obstacle(b, &c))
            add_kernels(b, &c, kernels);
    }
}

/* Those of the first unit and order that the back end has any for. */
static case_list find_kernels(const backend *b, const test_case *asked)
{
    const bool has_cores =
        asked->op == TOLCAL_DOT && tolcal_cores_of(TOLCAL_TENSOR, asked->dtype, asked->acc).count;
    const tolcal_unit units[] = {has_cores ? TOLCAL_TENSOR : TOLCAL_FMA, TOLCAL_FMA, TOLCAL_TENSOR};
    const tolcal_order usual = is_pointwise(asked->op) ? TOLCAL_SERIAL : default_order(asked->op);
    const tolcal_order orders[] = {usual, TOLCAL_SERIAL, TOLCAL_PARALLEL, TOLCAL_TREE};
    case_list kernels = {0};
    test_case c = *asked;
    c.n = 1;
    for (int u = 0; u < COUNT_OF(units) && !kernels.count; u++)
        for (int o = 0; o < COUNT_OF(orders) && !kernels.count; o++) {
            c.unit = asked->unit ? asked->unit : units[u];
            c.order = asked->order ? asked->order : orders[o];
            add_layouts(b, c, &kernels);
        }
    return kernels;
}

/* tolcal's own kernels in rows draw their inputs themselves, but for a GPU's tensor cores. */
static bool takes_arrays(const backend *b, const test_case *c)
{
    return !is_generated(b, c) || (is_gpu(b) && is_tensor(c->unit));
}

/* The bits that a function keeps on its usual arguments; `tolcal accuracy` says more. */
static bool describe_function(const backend *b, test_case c, probed_kernel *k)
{
    function_tally errors = {0};
    c.trials = sweep_trials(c.dtype, FEWEST_SAMPLED);
    if (!probe_function(b, &c) ||
        !sweep_function(&(sampler){.backend = b}, &c, 0, c.trials, &errors))
        return false;
    const range_list ranges = error_ranges(&(measurement){.c = c, .function = &errors});
    arithmetic found = tolcal_ieee_arithmetic(c.dtype, c.acc, TOLCAL_SERIAL);
    double ulps = 0.5;
    double absolute = 0;
    for (const function_range *r = ranges.items; r < ranges.items + ranges.count; r++)
        if (r->low <= USUAL_ARGUMENT && r->high >= -USUAL_ARGUMENT) {
            ulps = fmax(ulps, r->ulps);
            absolute = fmax(absolute, r->absolute);
        }
    found.accumulator_bits = (int)fmax(floor(FRACTION_BITS - log2(ulps)), 1);
    found.absolute_bits = absolute > 0 ? (int)fmax(floor(-log2(absolute)), 1) : 0;
    /* The field stands for flushing as the only cause of the absolute error. */
    found.flushes = (errors.oddities & (FLUSHES_RESULTS | FLUSHES_ARGUMENTS)) &&
                    absolute < sqrt(power_of_two(format_of(c.acc)->min_exponent));
    k->c.found = tolcal_coarser(&k->c.found, &found);
    free(ranges.items);
    return true;
}

static bool probe_at(const backend *b, test_case c, probed_kernel *k)
{
    if (is_function(c.op))
        return describe_function(b, c, k);
    probe_result result;
    if (!(is_pointwise(c.op) ? probe_binary(b, &c, &result) : probe_reduction(b, &c, &result)))
        return false;
    if (result.fault)
        return refuse_fault(b, c, &result);
    c.found = result.found;
    /* The experiments touch only a few terms, and these touch all. */
    const sampler s = {.backend = b};
    if (!prove_exact(&s, &c) || !prove_exact_at_odd_shape(&s, &c))
        return false;
    k->c.found = tolcal_coarser(&k->c.found, &result.found);
    if (c.n < LONGEST_PROBED)
        return true;

    bool repeats = true;
    uint32_t matching = 0;
    if (!probe_repeats(b, &c, &repeats) ||
        (c.op == TOLCAL_DOT && !match_known_cores(b, &c, &matching)))
        return false;
    k->chain = fmax(k->chain, result.chain);
    k->repeats &= repeats;
    k->matching |= matching;
    return true;
}

bool probe_kernel(const backend *b, const test_case *asked, probed_kernel *k)
{
    *k = (probed_kernel){.c = *asked, .repeats = true};
    if (!is_float(asked->dtype) || is_fused(asked->op))
        return true;
    const case_list kernels = find_kernels(b, asked);
    const bool has_sizes = !is_pointwise(asked->op);
    bool ok = true;
    for (int64_t i = 0; ok && i < kernels.count; i++) {
        test_case c = kernels.items[i];
        k->c.unit = c.unit;
        k->c.order = c.order;
        for (int size = 0; ok && takes_arrays(b, &c) && size < (has_sizes ? COUNT_OF(sizes) : 1);
             size++) {
            c.n = has_sizes ? sizes[size] : 1;
            ok = probe_at(b, c, k);
        }
    }
    if (kernels.count && !is_probed(&k->c.found)) {
        k->c.found = tolcal_ieee_arithmetic(k->c.dtype, k->c.acc, k->c.order);
        k->is_declared = true;
    }
    /* A core that rounds to nearest may be told from IEEE arithmetic only by its bits. */
    if (has_sizes && !k->matching && !tolcal_is_unusual(&k->c.found, k->c.acc))
        k->matching = 1U << TOLCAL_FMA;
    free(kernels.items);
    return ok;
}
