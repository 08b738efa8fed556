/* The thresholds that several of the judge's tests share. Any other stands beside its one use.
 *
 * Each is derived, or is marked MEASURED. `make thresholds` moves a MEASURED one up and down, and
 * prints what that does to the mistakes on the scoreboards. */
#ifndef TOLCAL_THRESHOLDS_H
#define TOLCAL_THRESHOLDS_H

/* Rounding to p bits has a variance of 4^-p times this, relative to the square of the value: a step
 * is 2^(1 - p) of the binade, whose square is 0.54 of the value's at the mean, over 12. */
#define ROUNDING_VARIANCE 0.18

/* A type explains so many roundings of the result, and so many of every input. The second kind is
 * what a backward stable algorithm has: where terms cancel, it is far more than the first. */
#define RESULT_ROUNDINGS 4.5 /* MEASURED */
#define INPUT_ROUNDINGS 2.0  /* MEASURED */

/* The limit describes a whole array. One line may be this much over it. */
#define LINE_FACTOR 1.75 /* MEASURED */
/* And one element in one run may be 6 deviations at a line's level, which a normal error passes
 * once in 5e8. */
#define ELEMENT_FACTOR (6 * LINE_FACTOR)

/* A kernel may be this many times as noisy as its reference or its control. That lets it round four
 * times where they round once, and is also FlashAttention's rule. */
#define REFERENCE_FACTOR 2.0

/* bf16 is the coarsest type that kernels compute in. A reference may excuse as much as the limit of
 * that type does. Beyond it, the reference is poor, and only the truth counts. */
#define TRUSTED_BITS 8

/* An error of this share of the values is the worst rounding of e4m3, which leaves one decimal
 * digit. A pass that rests on errors so large proves nothing. */
#define USELESS_ERROR 0x1p-4

/* The noise of a double is 2^-29 of an f32's, so a true result of zero comes out about that much
 * smaller than the errors. Nine bits are left to spare. */
#define ZERO_TRUTH 0x1p-20

#define SMALLEST_VARIANCE 1e-290 /* so that its reciprocal is finite */

static inline double squared(double x)
{
    return x * x;
}

#endif
