/* All that `tolcal probe` says of one op in one type. */
#ifndef TOLCAL_PROBE_KERNEL_H
#define TOLCAL_PROBE_KERNEL_H

#include "calibrate/store/case.h"

#define LONGEST_PROBED 4096 /* terms */

typedef struct {
    test_case c;       /* c.found is unprobed if the back end has no such kernel */
    double chain;      /* additions in a row, at LONGEST_PROBED terms; 0 if that is not known */
    bool repeats;      /* two runs give the same bits */
    bool is_declared;  /* tolcal's own sums take no arrays, and are known without a probe */
    uint32_t matching; /* a bit for each known unit that it matches */
} probed_kernel;

/* Where `asked` has no unit or order, the usual one is tried first. The worst of the back end's
 * kernels and layouts counts. False, with the reason on stderr, if the back end fails or a kernel
 * is broken. */
bool probe_kernel(const backend *b, const test_case *asked, probed_kernel *k);

#endif
