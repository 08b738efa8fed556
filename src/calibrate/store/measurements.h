/* measurements.csv: a tally for each case, and where it came from. */
#ifndef TOLCAL_MEASUREMENTS_H
#define TOLCAL_MEASUREMENTS_H

#include "calibrate/store/binades.h"
#include "calibrate/store/case.h"
#include "calibrate/store/tally.h"
#include "io/table.h"

#define MEASUREMENTS_FILE "measurements.csv"

/* Each row carries its own, so one file can hold a fleet. */
typedef struct {
    char backend[ORIGIN_TEXT], device[ORIGIN_TEXT], versions[2 * ORIGIN_TEXT];
    int64_t seed;
} origin;

typedef struct {
    test_case c; /* c.trials is the whole run's */
    origin origin;
    uint32_t plan;     /* a digest of the whole run's cases */
    int shard, shards; /* from 1 */
    int64_t first;     /* the tally covers trials from here on */
    tally tally;
    function_tally *function; /* the errors of a function, whose tally only counts; else NULL */
} measurement;

typedef struct {
    measurement *items;
    int64_t count;
} measurement_list;

/* A list owns its rows' function tallies, so the row that is added gets a copy. */
measurement *add_measurement(measurement_list *list, const measurement *m);
void free_measurements(measurement_list *list);

/* Adds the trials of `from`, and any refusal. */
void merge_measurement(measurement *into, const measurement *from);

int compare_origins(const origin *x, const origin *y);

/* The cells backend to seed, which curves.csv has too. */
bool read_origin(const place *at, const char *const cells[4], origin *o);
void write_origin(FILE *out, const origin *o);

/* Each adds to the list. */
bool parse_measurements(const file_view *file, measurement_list *list);
bool read_measurements(const char *path, measurement_list *list);
bool read_measurements_in(const char *folder, measurement_list *list);

/* By origin, case, then first trial. */
void sort_measurements(measurement_list *list);

void print_measurements(FILE *out, const measurement_list *list);
bool write_measurements(const char *path, const measurement_list *list);

#endif
