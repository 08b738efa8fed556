/* A set of a kernel's inputs: the caller's own, or one that the judge has made from them. */
#ifndef TOLCAL_KERNEL_INPUTS_H
#define TOLCAL_KERNEL_INPUTS_H

#include "core/words.h"
#include "lib/view.h"

typedef struct {
    size_t count;
    tolcal_array *arrays;  /* with their types and strides filled in; one may have no data */
    void **memory;         /* of each array that is the set's own, which is contiguous; else NULL */
    tolcal_array *layouts; /* how the kernel is to get them */
    bool is_laid_out;      /* those are not the caller's layouts */
} input_set;

/* Each of these sets `made`, which must be freed whatever the status. */
tolcal_status tolcal_adopt_inputs(const tolcal_array *arrays, size_t count, input_set *made,
                                  char *message);
/* A set that borrows the arrays of `base`. */
tolcal_status tolcal_borrow_inputs(const input_set *base, input_set *made);
void tolcal_free_inputs(input_set *set);

/* Gives input i memory of its own, with the same values. */
tolcal_status tolcal_own_input(input_set *set, size_t i);

/* Both have one type and one shape. `to` must be writable. */
void tolcal_copy_elements(const view *from, const view *to);

static inline view input_view(const input_set *set, size_t i)
{
    const tolcal_array *const array = &set->arrays[i];
    return (view){*array, array->data ? tolcal_count(array->rank, array->shape) : 0};
}

static inline tolcal_role role_of_input(const tolcal_runs *runs, size_t i)
{
    return runs->uses ? runs->uses[i].role : TOLCAL_ARGUMENT;
}

/* Its name, or "input 2" in `room`. */
const char *tolcal_input_name(const tolcal_runs *runs, size_t i, char room[32]);

#endif
