/* The registry of variants: other inputs, derived from the caller's one example. */
#ifndef TOLCAL_VARIANTS_H
#define TOLCAL_VARIANTS_H

#include "lib/kernel/input_facts.h"
#include "lib/kernel/rearrange.h"

#define VARIANT_NAME_SIZE 96
#define VARIANT_KINDS 9

typedef enum {
    JUDGED_IN_FULL,
    JUDGED_BY_BITS,   /* the values are the given ones, so the same result needs no other test */
    JUDGED_GROSSLY,   /* near an end of the range or at a far size, only a gross error counts */
    JUDGED_AS_SPECIAL /* and with a NaN or an infinity, only whether the result is finite */
} variant_test;

typedef struct variant variant;

/* Gives element `index` of input i its new value. */
typedef double (*value_change)(const variant *v, const input_facts *input, int64_t index, double x);

struct variant {
    uint32_t kind; /* 0 for one of the caller's factors */
    char name[VARIANT_NAME_SIZE];
    variant_test test;
    /* It changes the values of the inputs that `takes` accepts; or their layout; or their size. */
    value_change change;
    void (*change_integers)(input_set *set, size_t i);
    bool (*takes)(const variant *v, const input_facts *all, size_t count, size_t i);
    double amount;
    size_t input;
    layout_change layout;
    resizing size;
};

typedef struct {
    input_facts *facts;
    variant *items;
    size_t count;
} variant_list;

/* Lists those that runs->vary asks for. Free the list whatever the status. */
tolcal_status tolcal_list_variants(const tolcal_runs *runs, const input_set *given,
                                   variant_list *list);
void tolcal_free_variants(variant_list *list);

/* Sets `made`, which must be freed whatever the status. If the variant says nothing new, it returns
 * TOLCAL_MISMATCH and sets *why. */
tolcal_status tolcal_make_variant(const tolcal_runs *runs, const input_set *given,
                                  const variant_list *list, const variant *v, input_set *made,
                                  const char **why);

/* Why a kind has no variants. */
const char *tolcal_why_no_variants(uint32_t kind);

static inline bool is_resized(const variant *v)
{
    return v->size.to > 0;
}

#endif
