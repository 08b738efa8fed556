/* Judging a fused op as a kernel. The library's check of kernels does the work. */
#include "calibrate/fused/judge.h"

#include "calibrate/fused/trials.h"
#include "calibrate/store/refusal.h"
#include "io/diag.h"

/* Noise is what a table is for, so it is limited only by what hardware can be: a device may round
 * each of several steps to bf16. */
#define FEWEST_BITS 5

/* An approximate exp or rsqrt errs alike on nearby arguments, as a mistake does. This allows for
 * one that is 256 ulps of f32 off throughout, which is over twice the worst that JAX publishes for
 * exp on a TPU. A wrong formula or a dropped term is further off than that at small n. */
#define APPROXIMATION_ALLOWED 0x1p-15

typedef struct {
    const fused_op *op;
    const fused_call *first;
    call_outcome outcome; /* the worst so far */
} judging;

static tolcal_status hand_over(judging *j, call_outcome outcome, array_list *result,
                               tolcal_dtype dtype, void *out)
{
    const bool fits = outcome == CALL_DONE && result->items->dtype == dtype &&
                      count_of(result->items) == j->first->count;
    if (fits)
        memcpy(out, result->items->data, (size_t)(j->first->count * format_of(dtype)->bytes));
    j->outcome = (call_outcome)max_i64(j->outcome, outcome);
    free_arrays(result);
    return fits ? TOLCAL_OK : TOLCAL_INVALID;
}

static tolcal_status call_kernel(void *context, const tolcal_array *inputs, void *const *outputs)
{
    judging *const j = context;
    array_list result;
    const call_outcome outcome = run_kernel(j->op, inputs, j->first->inputs.count, &result);
    return hand_over(j, outcome, &result, j->first->result.items->dtype, outputs[0]);
}

static tolcal_status call_reference(void *context, const tolcal_array *inputs, void *const *outputs)
{
    judging *const j = context;
    array_list result;
    const call_outcome outcome = run_reference(j->op, inputs, j->first->inputs.count, &result);
    return hand_over(j, outcome, &result, TOLCAL_F64, outputs[0]);
}

static bool accept(const tolcal_kernel_report *report, const fused_call *call, const test_case *c)
{
    char fault[TOLCAL_MESSAGE_SIZE];
    if (report->verdict == TOLCAL_NO_VERDICT)
        return fail("cannot judge %s in %s: %s", case_op_name(c), dtype_name(c->dtype),
                    report->text);
    if (report->status == TOLCAL_OK)
        return true;
    if (report->verdict == TOLCAL_WRONG && report->lasting > 0)
        snprintf(fault, sizeof fault, "is off by %.2g of its results in a way that is no rounding",
                 report->lasting);
    else
        snprintf(fault, sizeof fault, "is further off than rounding can explain");
    return refuse_call(call, c, fault);
}

bool judge_fused(const fused_op *op)
{
    fused_call call;
    /* A kernel may reject nudged inputs, and then the library takes others. */
    const fused_op nudged = {op->backend, op->c, .may_decline = true};
    judging j = {&nudged, &call, make_call(op, call_seed(op->c, 0, -1), 1, &call)};
    bool ok = j.outcome != CALL_FAILED;
    if (j.outcome == CALL_DONE) {
        const tolcal_kernel kernel = {.run = call_kernel,
                                      .exact = call_reference,
                                      .context = &j,
                                      .inputs = call.inputs.items,
                                      .input_count = (size_t)call.inputs.count,
                                      .outputs = call.result.items,
                                      .output_count = 1,
                                      .precision.bits = FEWEST_BITS,
                                      .approximation = APPROXIMATION_ALLOWED};
        tolcal_kernel_report *report = NULL;
        tolcal_check_kernel(NULL, &kernel, &(tolcal_options){.equal_nan = true}, &report);
        ok = j.outcome != CALL_FAILED && accept(or_exit(report), &call, op->c);
        tolcal_kernel_report_free(report);
    }
    free_call(&call);
    return ok;
}
