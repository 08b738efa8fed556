/* Choosing the curves that answer a query. A check whose outputs differ in n and scale does this
 * once, with an n of 0, and then asks model.h about each n. */
#ifndef TOLCAL_CHOOSE_H
#define TOLCAL_CHOOSE_H

#include "core/ranges.h"
#include "core/tensor_core.h"

#define MAX_CHOSEN_CURVES 256

/* The curves that cover one kernel; their largest value counts. */
typedef struct {
    const curve *curves[MAX_CHOSEN_CURVES];
    bool probed[MAX_CHOSEN_CURVES]; /* the curve is the first member of a device_curve */
    int count;
    bool incomplete; /* some kernel that the query covers has no curve */
} curve_choice;

/* NULL if that curve's device was not probed. */
static inline const device_curve *chosen_device(const curve_choice *choice, int i)
{
    return choice->probed[i] ? (const device_curve *)choice->curves[i] : NULL;
}

static inline curve_value chosen_curve_at(const curve_choice *choice, int i, double n, double p)
{
    if (choice->probed[i])
        return tolcal_device_curve_at(chosen_device(choice, i), n, p);
    return tolcal_curve_at(choice->curves[i], n, p);
}

/* What is known of a sum's terms. */
typedef enum {
    TERMS_ANY,      /* they may share a sign, and so stall the accumulator */
    TERMS_ALIGNED,  /* they may share a sign, but the accumulator does not stall */
    TERMS_DRIFTING, /* their signs are mixed, though their mean need not be zero */
    TERMS_MIXED,    /* their mean is zero */
    TERMS_EXACT     /* every partial sum fits the accumulator */
} term_kind;

typedef struct {
    tolcal_spec spec; /* resolved */
    const tolcal_profile *fallback;
    curve_choice own[2], peer[2]; /* by curve_kind; other ops use own[0] alone */
    function_error function;
    core_list cores; /* the tensor cores in question */
    const char *profile_name;
    uint64_t notes;
    term_kind terms;   /* as the spec says; a caller who knows better may change it */
    bool unknown_core; /* the curves are of hardware that none of those need describe */
} error_model;

/* Whether a sum's errors lean one way, as a tensor core's and a truncated factor's do. */
static inline bool has_bias(const error_model *model)
{
    const arithmetic *const found = &model->cores.found;
    return model->cores.count || has_biased_sums(found) || has_biased_terms(found);
}

/* For a pointwise op or a reduction, on one device: model->spec is resolved, and the rest zero. */
tolcal_status tolcal_choose_curves(error_model *model, char *message);

/* A library may do a "tensor" product's odd shapes in IEEE arithmetic, if it accumulates in f32. */
static inline bool covers_ieee(const tolcal_spec *spec)
{
    return !is_tensor(spec->unit) || spec->acc == TOLCAL_F32;
}

#endif
