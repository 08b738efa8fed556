/* What is known of each output's terms: given, measured from the inputs, or estimated. */
#ifndef TOLCAL_TERMS_H
#define TOLCAL_TERMS_H

#include "lib/noise/lines.h"

/* One dense input. */
typedef struct {
    line_set set;
    line *lines; /* NULL if the input was not given */
    view places; /* has the outputs' shape, and no data: an output's offset is its line's number */
} measured_input;

/* Each view has the outputs' shape, or has no data if one number in the spec serves them all. */
typedef struct {
    view n;
    view scale, scale_b; /* multiplied together */
    view c;
    measured_input a, b;
    bool row_wise;                   /* each output is a line of a times the same line of b */
    bool scale_given, scale_b_given; /* they replace what the lines say */
    bool is_patterned;               /* the inputs are whole numbers, or have few values */
    tolcal_scale_source source;
    void *owned[2];
} output_terms;

/* `spec` is the caller's, with op and the types filled in; this sets its n and scales. Free the
 * result even after an error. */
tolcal_status tolcal_find_terms(tolcal_spec *spec, const tolcal_options *options,
                                const view *expected, output_terms *terms, char *message);
void tolcal_free_terms(output_terms *terms);

#endif
