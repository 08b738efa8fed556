/* A function needs no fit: its curves are its largest errors, range by range. */
#include "calibrate/fit/kinds.h"
#include "calibrate/store/ranges.h"

void fit_function(const curve_rows *rows, curve_list *curves)
{
    /* The worst of all kernels and layouts counts, and the thinnest sample sets the margin. */
    measurement all = {.c = rows->items[0]->c};
    for (int i = 0; i < rows->count; i++) {
        merge_measurement(&all, rows->items[i]);
        all.c.trials = min_i64(all.c.trials, rows->items[i]->c.trials);
    }
    const range_list lists[] = {error_ranges(&all), unusable_ranges(&all)};
    int64_t trials = all.tally.count; /* the first curve has them, so that they count once */
    for (int k = 0; k < COUNT_OF(lists); k++) {
        for (int64_t i = 0; i < lists[k].count; i++) {
            const function_range *const range = &lists[k].items[i];
            fitted_curve f = curve_for(rows);
            f.trials = trials;
            f.curve.knee[0] = range->ulps;
            f.scope = (curve_scope){
                .low = range->low, .high = range->high, .absolute = range->absolute, .remark = ""};
            if (k > 0) {
                f.curve.kind = tolcal_word_name(&tolcal_curve_kinds, CURVE_UNUSABLE);
                f.scope.remark = describe_unusable(&all, range);
            }
            *APPEND(curves) = f;
            trials = 0;
        }
        free(lists[k].items);
    }
    free(all.function);
}
