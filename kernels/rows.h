/* Drawing whole rows of inputs on the host, for a back end that takes arrays. */
#ifndef TOLCAL_ROWS_H
#define TOLCAL_ROWS_H

#include "data.h"

/* The first n values of each of the trials from `first` on, a row after another. */
void draw_rows(const stream *s, int64_t first, int64_t rows, int64_t n, double *values);

/* Rounds each value to the format, and makes it 0 if it is then below `smallest`. */
void round_values(number_format f, double smallest, double *values, int64_t count);

/* Rounds finite values to f32, f16 or bf16, in place, and stores them. False for any other type. */
bool store_floats(tolcal_dtype dtype, bool no_subnormals, double *values, int64_t count,
                  void *data);

#endif
