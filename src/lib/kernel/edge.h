/* Finding errors that keep to an edge of the array, as those of a partial tile or of padding do. */
#ifndef TOLCAL_KERNEL_EDGE_H
#define TOLCAL_KERNEL_EDGE_H

#include "lib/kernel/places.h"

/* A place is named if it holds this share of the squared errors. That changes no verdict. */
#define NEARLY_ALL 0.95

/* Finds the smallest edge that holds nearly all of the elements' weights, and returns its share of
 * the elements. It returns 1 if there is none within half of the array, or if memory ran out. */
double tolcal_find_edge(const view *shape, const float *weights, place *found);

#endif
