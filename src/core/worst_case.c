/* What a sum can do at the very worst, whatever its terms. */
#include "core/worst_case.h"

#include "core/spec.h"

double tolcal_depth(tolcal_order order, double n)
{
    if (order == TOLCAL_SERIAL)
        return n;
    const double tree = fmin(n, RUN_LENGTH) + fmax(ceil(log2(n / RUN_LENGTH)), 0);
    if (order == TOLCAL_TREE)
        return fmin(n, tree);
    const double strided = ceil(n / ACCUMULATORS) + ACCUMULATORS; /* and then joined one by one */
    return fmin(n, fmax(tree, strided));
}

/* A probed device loses a part of each term, of each addition, and of each partial sum. */
static double device_worst_case(const tolcal_spec *spec, const arithmetic *found,
                                tolcal_order declared, double n)
{
    /* A matrix unit may cut each term when it lines a block up, and then the block's result. */
    const bool cuts_twice = is_tensor(spec->unit) && found->rounding != ROUNDS_NEAREST;
    const double roundings = (cuts_twice ? 2 : 1) * tolcal_depth(order_held_to(found, declared), n);
    const double loss = addition_loss(found);
    double additions = expm1(roundings * log1p(loss));
    if (found->rounding == ROUNDS_NEAREST) /* see tolcal_worst_case() */
        additions = fmin(additions, n * loss);
    else if (found->rounding == ROUNDS_ZERO) /* no partial sum outgrows its terms' magnitudes */
        additions = roundings * loss;

    /* The partial sums are rounded once each, and so is every total on the way to the result. How
     * they round is not probed, so each may lose a whole step. */
    const double partials = (1 + ceil(n / TERMS_PER_ATOMIC)) * 2 * loss_of(found->partial_bits);
    const double terms = loss_of(found->term_bits);
    return terms + (1 + terms) * (additions + partials);
}

double tolcal_worst_case(const tolcal_spec *spec, const core_list *cores, tolcal_order order,
                         double n)
{
    assert(n >= 0);
    double bound = 0;
    if (covers_ieee(spec)) {
        /* (1 + u)^depth - 1 is the textbook bound. With rounding to nearest n * u holds as well,
         * for any n and order (Jeannerod and Rump, 2013). */
        const double u = unit_roundoff(format_of(spec->acc));
        bound = fmin(expm1(tolcal_depth(order, n) * log1p(u)), n * u);
    }
    if (is_probed(&cores->found))
        bound = fmax(bound, device_worst_case(spec, &cores->found, order, n));
    for (int i = 0; i < cores->count; i++) {
        /* Each block lines up its products and the accumulator, and then cuts the result. */
        const tensor_core *const core = cores->cores[i];
        const double terms = terms_in_core(spec, n);
        const double blocks = ceil(terms / core->block);
        const double promotions =
            terms < n ? ceil(n / terms) * unit_roundoff(format_of(spec->acc)) : 0;
        bound = fmax(bound, alignment_loss(core, terms + blocks) +
                                blocks * result_loss(core, spec->acc) + promotions);
    }
    return bound;
}

double tolcal_kernel_stall_size(const tolcal_spec *spec, const core_list *cores, tolcal_order order)
{
    double size = INFINITY;
    if (covers_ieee(spec))
        size = tolcal_stall_size(order, spec->acc, 1);
    if (is_probed(&cores->found))
        size = fmin(size, tolcal_device_stall_size(&cores->found, order));
    if (cores->count > 0)
        size =
            fmin(size, tolcal_stall_size(TOLCAL_SERIAL, spec->acc, tolcal_shortest_block(cores)));
    return size;
}
