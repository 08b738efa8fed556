/* Whether a kernel repeats itself, and whether a row depends on the rest of its batch. */
#include "lib/kernel/habits.h"

#include "lib/kernel/nudge.h"
#include "lib/kernel/rearrange.h"

/* Doubles from two orders of addition agree to about this. */
#define SAME_TRUTH 1e-9

/* Of the first output, at the first index of its first axis. */
typedef struct {
    uint64_t digest;
    double truth; /* the RMS of the exact values */
    int64_t count;
} first_row;

static bool take_first_row(front_end *f, first_row *row)
{
    run_views run;
    if (tolcal_view_answer(f, 0, NULL, &run) || !run.actual.array.rank || !run.actual.count)
        return false;
    run.actual.count = run.exact.count = run.actual.count / run.actual.array.shape[0];
    run.actual.array.shape[0] = run.exact.array.shape[0] = 1;
    *row = (first_row){tolcal_digest(&run.actual), tolcal_rms_of(&run.exact, 0, run.exact.count),
                       run.actual.count};
    return true;
}

/* The other rows of the first input are nudged, and its first row stays. */
static tolcal_status change_other_rows(const input_set *given, size_t i, input_set *made)
{
    if (tolcal_borrow_inputs(given, made) || tolcal_own_input(made, i))
        return TOLCAL_NO_MEMORY;
    const view all = input_view(made, i);
    const int64_t first = all.count / all.array.shape[0];
    char *const rest = (char *)made->memory[i] + first * format_of(all.array.dtype)->bytes;
    const tolcal_array others = tolcal_vector(rest, all.array.dtype, all.count - first);
    return tolcal_nudge(&others, rest, &(tolcal_nudging){.run = 1, .size = LARGEST_NUDGE});
}

/* The answer is unknown if the reference's own first row changes, or if either side refuses. */
static tolcal_status compare_first_rows(front_end *f, const input_set *inputs,
                                        const first_row *before, habit *depends)
{
    first_row row;
    f->inputs = inputs;
    tolcal_status status = tolcal_ask(f, &(request){.wants = TOLCAL_WANTS_EXACT});
    if (status == TOLCAL_OK && take_first_row(f, &row) && row.count == before->count &&
        fabs(row.truth - before->truth) <= SAME_TRUTH * before->truth) {
        status = tolcal_ask(f, &(request){.wants = TOLCAL_WANTS_KERNEL | TOLCAL_WANTS_EXACT,
                                          .has_same_inputs = true});
        if (status == TOLCAL_OK && take_first_row(f, &row))
            *depends = row.digest == before->digest ? HABIT_NO : HABIT_YES;
    }
    return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
}

static size_t first_batch(const front_end *f, const input_set *given)
{
    size_t i = 0;
    while (i < given->count &&
           (role_of_input(&f->runs, i) != TOLCAL_ARGUMENT || given->arrays[i].rank < 2 ||
            given->arrays[i].shape[0] < 2 || !input_view(given, i).count))
        i++;
    return i;
}

/* The row is run beside other values; then alone, with the batch taken to be the first input's axis
 * and next to be that of every input. */
static tolcal_status observe_batch(front_end *f, const input_set *given, const first_row *before,
                                   habit *depends)
{
    const size_t i = first_batch(f, given);
    const int tries = f->runs.can_resize ? 3 : 1;
    tolcal_status status = TOLCAL_OK;
    f->variant = "a row in another batch";
    for (int k = 0; status == TOLCAL_OK && i < given->count && k < tries && *depends != HABIT_YES;
         k++) {
        const resizing alone = {.from = given->arrays[i].shape[0],
                                .to = 1,
                                .scope = RESIZE_BATCH,
                                .batch_inputs = k == 1};
        input_set inputs;
        status = k ? tolcal_resize_inputs(&f->runs, given, &alone, &inputs)
                   : change_other_rows(given, i, &inputs);
        if (status == TOLCAL_OK)
            status = compare_first_rows(f, &inputs, before, depends);
        tolcal_free_inputs(&inputs);
    }
    return status;
}

tolcal_status tolcal_observe_habits(inquiry *on_given, const input_set *given, habits *found)
{
    front_end *const f = on_given->front;
    const tolcal_status status =
        tolcal_ask(f, &(request){.wants = TOLCAL_WANTS_KERNEL | TOLCAL_WANTS_EXACT});
    if (status)
        return status == TOLCAL_MISMATCH ? TOLCAL_OK : status;
    found->repeats = HABIT_YES;
    for (size_t i = 0; i < on_given->count; i++) {
        run_views run;
        if (tolcal_view_answer(f, i, NULL, &run) ||
            tolcal_digest(&run.actual) != on_given->outputs[i].given.digest)
            found->repeats = HABIT_NO;
    }
    first_row before;
    if (found->repeats == HABIT_NO || !take_first_row(f, &before))
        return TOLCAL_OK;
    return observe_batch(f, given, &before, &found->depends_on_batch);
}
