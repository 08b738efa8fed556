/* torch:DEVICE, jax:PLATFORM and python:FILE.py, which a child process computes. */
#ifndef TOLCAL_FRAMEWORK_H
#define TOLCAL_FRAMEWORK_H

#include "tolcal_backend.h"

extern const tolcal_backend framework_backend;

/* Whether a back end's name is one of those. */
bool names_framework(const char *which);

/* The FILE.py of such a name, or NULL. */
const char *framework_file(const char *which);

/* Says which of them framework_backend is to open next. One is open at a time. */
void choose_framework(const char *which);

#endif
