/* Causes that show in the outputs alone, whatever computed them. */
#ifndef TOLCAL_FAULTS_H
#define TOLCAL_FAULTS_H

#include "lib/check/verdict.h"

/* Finite pairs from all over the arrays. */
typedef struct {
    double actual[CHUNK], expected[CHUNK];
    int count;
} pairs;

void tolcal_sample_pairs(const comparison *c, pairs *p);

/* Whether the outputs, over `factor`, look like sums of a few 16-bit values. */
bool tolcal_end_in_zeros(const subject *s, const pairs *p, double factor);

/* Each adds its hint, and returns true, if that cause accounts for all the errors. */

/* A truncating cast, or a rounding to 16 bits that can be repeated bit for bit. `divisor` is what a
 * mean divides by last; else 1. */
bool tolcal_blame_cast(const subject *s, const pairs *p, double divisor, full_report *r);

bool tolcal_blame_gain(const subject *s, const pairs *p, full_report *r);

/* One more rounding to the output's type, of a value that is not known. */
bool tolcal_blame_rounding(const subject *s, const pairs *p, full_report *r);

#endif
