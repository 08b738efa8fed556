/* The text of a kernel's report. It leads with the verdict, the size of the error and its place. */
#include "lib/kernel/kernel_text.h"

#include <inttypes.h>

const char *tolcal_verdict_name(tolcal_verdict verdict)
{
    static const char *const names[] = {NULL,    "right",     "noisy",      "imprecise",
                                        "wrong", "undecided", "approximate"};
    return (unsigned)verdict < (unsigned)COUNT_OF(names) ? names[verdict] : NULL;
}

void tolcal_put_call_site(text_buffer *t, const tolcal_options *options)
{
    if (options->file)
        tolcal_put(t, "%s:%" PRId64 ": ", options->file, options->line);
    if (options->message && *options->message)
        tolcal_put(t, "%s: ", options->message);
}

void tolcal_put_where(text_buffer *t, const outcome *found)
{
    tolcal_put_place(t, &found->shape, &found->finding.place);
    if (found->finding.others)
        tolcal_put(t, " and %" PRId64 " more like it", found->finding.others);
}

/* "0.0051 (0.5% of the values' size)" */
static void put_size_and_share(text_buffer *t, const finding *f)
{
    tolcal_put(t, "%.2g", f->size);
    if (f->size < 100 * f->values)
        tolcal_put(t,
                   f->size < f->values / 10 ? " (%.2g%% of the values' size)"
                                            : " (%.0f%% of the values' size)",
                   100 * f->size / f->values);
}

static void put_error(text_buffer *t, const outcome *found, const char *before, const char *between)
{
    tolcal_put(t, "%s", before);
    put_size_and_share(t, &found->finding);
    tolcal_put(t, " %s", between);
    tolcal_put_where(t, found);
}

static void put_mismatches(text_buffer *t, const outcome *found)
{
    const shown_value *const first = &found->shown[0];
    /* With none, they are the plain reference's, which the first check rejects. */
    if (!found->mismatch_count) {
        tolcal_put(t, "an integer is not the true one");
        return;
    }
    const bool are_integers = isfinite(first->actual) && fabs(first->exact) < 0x1p64;
    if (are_integers)
        tolcal_put(t, "there is a wrong integer ");
    else if (isnan(first->actual) && isnan(first->exact))
        tolcal_put(t, "both sides have NaN ");
    else
        tolcal_put(t, "only one side has a NaN or an infinity ");
    if (found->mismatch_count == 1) {
        const place element = one_element(&found->shape, first->index);
        tolcal_put_place(t, &found->shape, &element);
        return;
    }
    tolcal_put(t, "in %" PRId64 " of %" PRId64 " elements", found->mismatch_count,
               found->shape.count);
    if (found->finding.place.partition.kind) {
        tolcal_put(t, ", ");
        tolcal_put_where(t, found);
    }
}

static void put_pass(text_buffer *t, const search *s, const outcome *found)
{
    if (found->verdict == TOLCAL_RIGHT)
        tolcal_put(t, "its errors are those of the reference's own roundings");
    else if (found->verdict == TOLCAL_NOISY)
        tolcal_put(
            t,
            "it is off by %.2g of the RMS, which is more than its reference, but only by rounding",
            hypot(found->noise, found->bias));
    else if (found->is_measured)
        tolcal_put(t, "an error of %.2g of the RMS lasts, within the stated %.2g", found->bias,
                   s->front.runs.approximation);
    else
        tolcal_put(t, "its error is within the stated %.2g of the RMS",
                   s->front.runs.approximation);
}

static void put_finding(text_buffer *t, const search *s, const outcome *found)
{
    switch (found->reason) {
    case REASON_NONE:
        put_pass(t, s, found);
        break;
    case REASON_TOO_NOISY:
        put_error(t, found, "noise of ", "is over the limit ");
        break;
    case REASON_MISMATCH:
        put_mismatches(t, found);
        break;
    case REASON_BIAS:
        put_error(t, found, "an error of ", "lasts ");
        break;
    case REASON_GIVEN_RUN:
        put_error(t, found, "only the given inputs show an error of ", "");
        tolcal_put(t, ", as a tie would");
        break;
    case REASON_STRAY:
        put_error(t, found, "errors of ", "come and go ");
        tolcal_put(t, ", as a race's do");
        break;
    case REASON_FAR:
        tolcal_put(t, "an RMS error of ");
        put_size_and_share(t, &found->finding);
        tolcal_put(t, " has parts that are far beyond any noise");
        break;
    case REASON_SWALLOWED:
        tolcal_put(
            t, "the reference passes on a NaN or an infinity, but the kernel's result is finite");
        break;
    case REASON_OVERRUN:
        tolcal_put(t, "the kernel writes outside the elements of %s", s->overrun);
        break;
    case REASON_SHAPE:
        tolcal_put(t, "%s", s->message);
        break;
    case REASON_STALE:
        tolcal_put(t, "other inputs give the very same result, as if it were cached");
        break;
    case REASON_FIRST_CALL:
        tolcal_put(t, "the first call is right, but a later one on the same inputs is not");
        if (!is_float(found->shape.array.dtype))
            tolcal_put(t, ", as when an integer is never written");
        break;
    case REASON_REFUSED:
        put_error(t, found, "an error of ", "may be noise or a mistake, ");
        break;
    case REASON_ONLY_NUDGED:
        tolcal_put(t,
                   "the kernel is right on the given inputs, but not on slightly different ones");
        break;
    case REASON_POOR_REFERENCE:
        if (found->mismatch_count)
            put_mismatches(t, found);
        else
            put_error(t, found, "there is an error of ", "");
        tolcal_put(t, ", but the reference is no better");
        break;
    case REASON_OTHER_FUNCTION:
        tolcal_put(
            t, "the reference is another function in double: its result changes by %.2g of the RMS",
            found->reference_bias);
        break;
    case REASON_NO_CONTROL:
        put_error(t, found, "an error of ", "lasts ");
        tolcal_put(t, ", which one rounding of a constant could leave");
        break;
    case REASON_NOISY_CONTROL:
        put_error(t, found, "noise of ", "is over the limit ");
        break;
    case REASON_ALL_NAN:
        tolcal_put(t, "both sides are all NaN, which proves nothing");
        break;
    }
}

static void put_values(text_buffer *t, const outcome *found)
{
    const number_format *const f =
        format_of(found->shape.array.dtype ? found->shape.array.dtype : TOLCAL_F32);
    /* Enough to tell two neighbouring values of the type apart. */
    const int digits = f->kind == NUMBER_FLOAT ? (int)ceil(1 + f->precision * log10(2)) : 20;
    for (int i = 0; i < found->shown_count; i++) {
        const shown_value *const v = &found->shown[i];
        tolcal_put(t, "  ");
        tolcal_put_index(t, &found->shape, v->index);
        tolcal_put(t, "  actual %.*g, expected %.*g%s\n", digits,
                   isnan(v->actual) ? NAN : v->actual, digits, isnan(v->exact) ? NAN : v->exact,
                   found->are_shown_nudged ? ", on nudged inputs" : "");
    }
}

static bool is_from_python(const search *s)
{
    return s->front.options.advice == TOLCAL_AS_KEYWORDS;
}

static void put_noise_advice(text_buffer *t, const search *s, const outcome *found)
{
    const noise_limit *const limit = &found->limit;
    if (limit->is_references)
        tolcal_put(t, "  Only the reference's own noise is allowed.\n");
    else if (!limit->admits_noisy)
        tolcal_put(
            t, "  A quantised output is allowed no extra noise, unless a precision is given.\n");
    else if (limit->dtype)
        tolcal_put(t, "  The limit there is %.2g, for %s%s%s.\n", found->finding.allowed,
                   limit->is_given ? "precision " : "", dtype_name(limit->dtype),
                   limit->is_narrow ? " and a reference that does not upcast" : "");
    else
        tolcal_put(t, "  The limit there is %.2g, for %g bits.\n", found->finding.allowed,
                   limit->bits);
    if (s->failed) /* a cast would have shown on the given inputs too */
        return;
    if (found->advised && is_from_python(s))
        tolcal_put(t,
                   "  That is the noise of a cast to %s. If the kernel means to make one, say "
                   "precision=\"%s\".\n",
                   dtype_name(found->advised), dtype_name(found->advised));
    else if (found->advised)
        tolcal_put(t,
                   "  That is the noise of a cast to %s. If the kernel means to make one, set "
                   ".precision.dtype.\n",
                   dtype_name(found->advised));
}

static void put_nan_advice(text_buffer *t, const search *s, const outcome *found)
{
    const shown_value *const first = &found->shown[0];
    if (!found->shown_count)
        return;
    if (!is_from_python(s) && (isnan(first->actual) || isnan(first->exact)))
        tolcal_put(t, "  Outputs start as NaN, the reference's too. Each function must set every "
                      "element, and not add to it.\n");
    const bool are_all = found->mismatch_count == found->shape.count;
    if (isnan(first->actual) && isnan(first->exact) && !are_all)
        tolcal_put(t, "  If NaN is meant to match NaN, set equal_nan.\n");
}

/* What would settle an undecided verdict, or explains a failing one. */
static void put_advice_for(text_buffer *t, const search *s, const outcome *found)
{
    const char *const still = is_from_python(s) ? "still=[its position or name]" : ".still";
    const char *const approximation = is_from_python(s) ? "approximation=" : ".approximation";
    switch (found->reason) {
    case REASON_TOO_NOISY:
        put_noise_advice(t, s, found);
        break;
    case REASON_BIAS:
    case REASON_GIVEN_RUN:
    case REASON_STRAY:
        tolcal_put(t, "  Rounding%s would explain %.2g there.\n",
                   s->front.runs.approximation > 0 ? " and the approximation" : "",
                   found->finding.allowed);
        break;
    case REASON_MISMATCH:
        put_nan_advice(t, s, found);
        break;
    case REASON_REFUSED:
        tolcal_put(t, "  Nudged inputs would tell, but they were refused: %s\n", s->message);
        if (!s->front.runs.is_called_once)
            tolcal_put(t, "  If an input must stay as it is, hold it still: %s.\n", still);
        break;
    case REASON_ONLY_NUDGED:
        tolcal_put(t,
                   "  It may keep something from its first call. If it only assumes something of "
                   "an input, such as a\n"
                   "  unit norm, hold that input still: %s.\n",
                   still);
        break;
    case REASON_POOR_REFERENCE:
        tolcal_put(t, "  In its own types the reference is far from its result in double. Make it "
                      "compute in f32 or\n"
                      "  wider, and the kernel can be judged.\n");
        break;
    case REASON_OTHER_FUNCTION:
        tolcal_put(t, "  It may read its inputs' type, as finfo does, or draw random numbers of "
                      "that type. Write such a\n"
                      "  constant or type out in the reference, and the kernel can be judged.\n");
        break;
    case REASON_NO_CONTROL:
        tolcal_put(t,
                   "  This reference cannot be run with its steps rounded, which would tell. Round "
                   "the same constants\n"
                   "  in it, or make them inputs. If the error is meant, state it with %s.\n",
                   approximation);
        break;
    case REASON_NOISY_CONTROL:
        tolcal_put(t,
                   "  The reference is as noisy once its steps are rounded to %s. Make it round "
                   "where the kernel does,\n"
                   "  or use inputs whose result does not cancel.\n",
                   dtype_name(found->limit.dtype));
        break;
    case REASON_FIRST_CALL:
        tolcal_put(t, "  If it is meant to keep state, pass that state as an input, or reset it in "
                      "each call.\n");
        break;
    case REASON_ALL_NAN:
        tolcal_put(t, "  Use inputs for which the reference gives numbers.\n");
        break;
    default:
        break;
    }
}

static void put_pass_remarks(text_buffer *t, const inquiry *q)
{
    double resolution = 0;
    bool is_wide = false;
    bool is_other_function = false;
    for (size_t i = 0; i < q->count; i++) {
        resolution = fmax(resolution, q->outputs[i].outcome.resolution);
        is_wide |= proves_little(&q->outputs[i].outcome);
        is_other_function |= q->outputs[i].outcome.is_other_function;
    }
    if (resolution > 0 && isfinite(resolution))
        tolcal_put(t, "  An error of %.2g of every output would have been caught.\n", resolution);
    if (is_wide)
        tolcal_put(t, "  warning: an error of half of an output would pass, so this pass proves "
                      "little there.\n");
    if (!q->front->runs.passed && !is_other_function)
        tolcal_put(t, "  The reference was not traced op by op, so this pass does not see past any "
                      "cast inside it.\n");
    if (is_other_function)
        tolcal_put(t, "  The reference is another function in double, so the kernel was held to it "
                      "as it ran.\n");
}

static void put_headline(text_buffer *t, const search *s, size_t i)
{
    const tolcal_runs *const runs = &s->front.runs;
    const outcome *const found = &reported_inquiry(s)->outputs[i].outcome;
    const bool is_of_an_output = found->reason != REASON_OVERRUN && found->reason != REASON_SHAPE;
    if (is_of_an_output && runs->names && runs->names[i])
        tolcal_put(t, "output %s: ", runs->names[i]);
    else if (is_of_an_output && runs->output_count > 1)
        tolcal_put(t, "output %zu: ", i);
    tolcal_put(t, "%s: ", tolcal_verdict_name(found->verdict));
    put_finding(t, s, found);
    tolcal_put(t, "\n");
}

static void put_still_inputs(text_buffer *t, const tolcal_runs *runs)
{
    bool is_first = true;
    for (size_t i = 0; i < runs->input_count; i++) {
        char room[32];
        if (role_of_input(runs, i) != TOLCAL_STILL || !runs->inputs[i].rank)
            continue;
        tolcal_put(t, "%s%s", is_first ? "  Held still: " : ", ", tolcal_input_name(runs, i, room));
        is_first = false;
    }
    tolcal_put(t, "%s", is_first ? "" : ".\n");
}

void tolcal_put_verdict(text_buffer *t, const search *s)
{
    const inquiry *const q = reported_inquiry(s);
    const outcome *const worst = tolcal_worst_outcome(q);
    size_t index = 0;
    while (&q->outputs[index].outcome != worst)
        index++;
    tolcal_put_call_site(t, &s->front.options);
    if (s->failed)
        tolcal_put(t, "%s: ", s->failed->name);
    put_headline(t, s, index);
    put_values(t, worst);
    put_advice_for(t, s, worst);
    if (is_passing(worst->verdict))
        put_pass_remarks(t, q);
    if (worst->truth_bits)
        tolcal_put(t,
                   "  The reference rounds its result or takes no doubles, so the truth is no "
                   "finer than %d bits.\n",
                   worst->truth_bits);
    for (size_t i = 0;
         worst->reason != REASON_OVERRUN && worst->reason != REASON_SHAPE && i < q->count; i++)
        if (i != index && !is_passing(q->outputs[i].outcome.verdict)) {
            tolcal_put(t, "  Also ");
            put_headline(t, s, i);
        }
    if (*s->front.changed)
        tolcal_put(t, "  The kernel changes %s, and the reference does not. That is allowed.\n",
                   s->front.changed);
    put_still_inputs(t, &s->front.runs);
}
