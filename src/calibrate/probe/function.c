/* Probing a function for the faults that spoil every range. */
#include "calibrate/probe/argument.h"
#include "calibrate/probe/probe.h"
#include "calibrate/store/refusal.h"

#define ARGUMENTS (4096 + 255) /* so that the last tile of any size is partial */

/* Nearly every use of a function meets arguments from 1/8 to 8, of either sign. */
#define LOWEST_EXPONENT (-3)
#define EXPONENTS 6
#define USUAL_BINADES (2 * EXPONENTS)

static double usual_argument(const test_case *c, int64_t i)
{
    const int usual_binade = (int)(i % (int64_t)USUAL_BINADES);
    const double significand = 1 + (double)(probe_random(0, i) >> 11) * 0x1p-53;
    const double size = ldexp(significand, LOWEST_EXPONENT + usual_binade / 2);
    return truncate_to(format_of(c->dtype), usual_binade % 2 ? -size : size);
}

static bool is_fault_at(const probe_batch *batch, int64_t i)
{
    const double exact = tolcal_op_table[batch->c.op].evaluate(batch->a[i], 0);
    return isfinite(exact) && is_fault(&batch->c, batch->a[i], batch->results[i], exact);
}

/* Each batch has the other's arguments in reverse. */
static bool check_places(const probe_batch *batch, const probe_batch *reversed)
{
    for (int64_t i = 0; i < ARGUMENTS; i++) {
        const int64_t other = ARGUMENTS - 1 - i;
        const double exact = tolcal_op_table[batch->c.op].evaluate(batch->a[i], 0);
        const double apart = fabs(batch->results[i] - reversed->results[other]);
        if (is_fault_at(batch, i) && !is_fault_at(reversed, other) &&
            !(apart <= surely_usable(coarsest_for(&batch->c), exact)))
            return refuse_kernel(&batch->c,
                                 "gives %.9g instead of %.9g for %.9g as element %d of %d, though "
                                 "not elsewhere in the array",
                                 batch->results[i], exact, batch->a[i], (int)i, ARGUMENTS);
    }
    return true;
}

static bool check_formula(const probe_batch *batch)
{
    bool is_defined[USUAL_BINADES] = {false};
    bool has_fault[USUAL_BINADES] = {false};
    int64_t example = 0;
    for (int64_t i = 0; i < ARGUMENTS; i++) {
        const int64_t usual_binade = i % (int64_t)USUAL_BINADES;
        is_defined[usual_binade] |= isfinite(tolcal_op_table[batch->c.op].evaluate(batch->a[i], 0));
        if (is_fault_at(batch, i)) {
            has_fault[usual_binade] = true;
            example = i;
        }
    }
    int defined = 0;
    int faulty = 0;
    for (int i = 0; i < USUAL_BINADES; i++) {
        defined += is_defined[i];
        faulty += has_fault[i];
    }
    return 2 * faulty < defined ||
           refuse_kernel(&batch->c,
                         "gives %.9g instead of %.9g for %.9g, and is further off than rounding "
                         "can explain on half of the usual arguments or more",
                         batch->results[example],
                         tolcal_op_table[batch->c.op].evaluate(batch->a[example], 0),
                         batch->a[example]);
}

bool probe_function(const backend *b, const test_case *c)
{
    probe_batch batch = new_batch(b, c, ARGUMENTS);
    probe_batch reversed = new_batch(b, c, ARGUMENTS);
    for (int64_t i = 0; i < ARGUMENTS; i++)
        batch.a[i] = reversed.a[ARGUMENTS - 1 - i] = usual_argument(c, i);
    run_batch(&batch);
    if (!has_failed(&batch))
        run_batch(&reversed);
    const bool ok = !has_failed(&batch) && !has_failed(&reversed) &&
                    check_places(&batch, &reversed) && check_places(&reversed, &batch) &&
                    check_formula(&batch);
    free_batch(&reversed);
    free_batch(&batch);
    return ok;
}
