/* nvFuser's tolerance table and its look-up, on a profile's measurements. */
#include "core/nvfuser.h"

#include "core/calibrated.h"
#include "core/fleet.h"

double tolcal_nvfuser_error(const tolcal_spec *sums, const tolcal_profile *fallback, int row)
{
    tolcal_spec spec = *sums;
    spec.n = nvfuser_size(row);
    spec.scale = sqrt(2);
    char unused[TOLCAL_MESSAGE_SIZE];
    error_model model;
    if (tolcal_model_init(&model, &spec, fallback, unused))
        return NAN;
    const error_bound bound = tolcal_calibrated_bound(&model, spec.n);
    return tolcal_expect(&model.spec, &bound, spec.scale).largest;
}

static double entry(const error_model *model, int row)
{
    const tolcal_dtype out = model->spec.out;
    const tolcal_dtype table = format_of(out)->bytes == 2 ? TOLCAL_F16 : TOLCAL_F32;
    const tolcal_spec trees = {
        .dtype = table, .order = TOLCAL_TREE, .profile = model->spec.profile};
    const double error = tolcal_nvfuser_error(&trees, model->fallback, row);
    return out == TOLCAL_BF16 ? 10 * error : error;
}

void tolcal_nvfuser_rule(const error_model *model, int64_t n, error_bound *bound)
{
    int row = 0;
    while (row < NVFUSER_ROWS && nvfuser_size(row) < n)
        row++;
    bound->per_scale = bound->per_c = bound->fixed = bound->rtol = 0;
    bound->notes = TOLCAL_NO_PROMISE;
    if (!is_float(model->spec.out))
        return;
    if (n <= 1) {
        bound->fixed = entry(model, 0);
        bound->rtol = entry(model, 1);
    } else {
        bound->fixed =
            row + 1 < NVFUSER_ROWS ? entry(model, row + 1) : 2 * entry(model, NVFUSER_ROWS - 1);
        bound->rtol = bound->fixed / 100;
    }
}
