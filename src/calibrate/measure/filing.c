/* The words under which a case's measurements are stored. */
#include "calibrate/measure/filing.h"

#include "calibrate/measure/cores.h"
#include "io/diag.h"

/* A word that a plug-in was asked for stays in the kernel's name, in case it heeds that. */
static void name_as(test_case *c, const char *word)
{
    char name[KERNEL_NAME_SIZE];
    snprintf(name, sizeof name, "%.19s as %.8s", c->kernel, word);
    memcpy(c->kernel, name, sizeof name);
}

/* `known` has a case for each pair of types that was compared already. */
static bool file_gpus(const backend *b, test_case *c, case_list *known)
{
    for (int64_t i = 0; i < known->count; i++)
        if (known->items[i].dtype == c->dtype && known->items[i].acc == c->acc) {
            c->unit = known->items[i].unit;
            return true;
        }
    const tolcal_unit namesake = b->calls->generator->namesake();
    core_comparison found;
    if (!compare_core(b, c, &found))
        return false;
    if (found.matching >> namesake & 1)
        c->unit = namesake;
    note("%s; filed under the unit %s", found.verdict, unit_name(c->unit));
    *APPEND(known) = *c;
    return true;
}

bool file_cases(const backend *b, const case_list *cases, case_list *filed)
{
    case_list known = {0};
    bool ok = true;
    for (int64_t i = 0; ok && i < cases->count; i++) {
        test_case *const c = APPEND(filed);
        *c = cases->items[i];
        if (c->asked_order) {
            name_as(c, order_name(c->asked_order));
        } else if (!b->calls->generator && is_tensor(c->unit) && c->unit != TOLCAL_TENSOR) {
            name_as(c, unit_name(c->unit));
            c->unit = TOLCAL_TENSOR;
        } else if (is_gpu(b) && is_tensor(c->unit) && is_generated(b, c)) {
            ok = file_gpus(b, c, &known);
        }
    }
    free(known.items);
    return ok;
}
