/* Saying where an error is, and which values show it. */
#include "lib/kernel/locate.h"

#include <stdlib.h>

#include "lib/kernel/bias.h"
#include "lib/kernel/edge.h"

typedef struct {
    double count, errors, values;
} square_sums;

static square_sums sum_squares(const moments *m, const place *p)
{
    square_sums s = {0};
    for (member at = first_member(p); at.index < m->record->shape.count; next_member(p, &at)) {
        const element_moments *const e = &m->elements[at.index];
        s.count++;
        s.errors += squared(e->mean);
        s.values += squared(e->value);
    }
    return s;
}

static bool is_everywhere(const place *p)
{
    const place_kind kind = p->partition.kind;
    return kind == PLACE_WHOLE || kind == PLACE_GAIN || kind == PLACE_OFFSET || kind == PLACE_EDGE;
}

/* Returns the number of elements in the place that it finds, or in the array if it finds none. */
static double narrow_to_a_place(const moments *m, const square_sums *all, finding *found)
{
    partition partitions[MOST_PARTITIONS];
    const int count = tolcal_partitions(&m->record->shape, partitions);
    double fewest = all->count;
    for (int i = 1; i < count; i++)
        for (place p = {.partition = partitions[i]}; p.number < partitions[i].count; p.number++) {
            const square_sums s = sum_squares(m, &p);
            /* A place with most of the values' squares would have most of any error's. */
            if (s.count < fewest && s.errors > NEARLY_ALL * all->errors &&
                s.values < all->values / 2) {
                fewest = s.count;
                *found = (finding){.place = p,
                                   .size = sqrt(s.errors / s.count),
                                   .allowed = found->allowed,
                                   .values = sqrt(s.values / s.count)};
            }
        }
    return fewest;
}

static void narrow_to_an_edge(const moments *m, const square_sums *all, double fewest,
                              finding *found)
{
    const view *const shape = &m->record->shape;
    float *const weights = calloc((size_t)shape->count, sizeof *weights);
    if (!weights)
        return;
    for (int64_t i = 0; i < shape->count; i++)
        weights[i] = (float)(squared(m->elements[i].mean) / all->errors);
    place at_edge;
    const double count = round(tolcal_find_edge(shape, weights, &at_edge) * all->count);
    /* A few errors that happen to lie near an end do not fill the edge that holds them. */
    double fourths = 0;
    for (int64_t i = 0; i < shape->count; i++)
        fourths += squared(weights[i]);
    if (count < fewest && count * fourths < FEWEST_IN_LINE * squared(LINE_FACTOR))
        *found = (finding){.place = at_edge,
                           .size = sqrt(all->errors / count),
                           .allowed = found->allowed,
                           .values = sqrt(m->values)};
    free(weights);
}

void tolcal_locate_finding(const moments *m, finding *found)
{
    const place whole = whole_array(&m->record->shape);
    const square_sums all = sum_squares(m, &whole);
    if (!(all.errors > 0))
        return;
    if (is_everywhere(&found->place) || found->others)
        narrow_to_an_edge(m, &all, narrow_to_a_place(m, &all, found), found);
}

/* An error counts as far as it exceeds what is allowed there, so a large value's last bit does not.
 */
static double evidence_at(const moments *m, int64_t i)
{
    const element_moments *const e = &m->elements[i];
    const double given = fabs(error_in_run(m->record, 0, i));
    const double allowed =
        variance_at(&m->rates, larger(squared(e->value), m->usual_value), e->sensitivity);
    return given / sqrt(larger(allowed + e->reference, SMALLEST_VARIANCE));
}

int tolcal_pick_values(const moments *m, const place *p, shown_value shown[SHOWN_VALUES])
{
    const error_record *const r = m->record;
    const place whole = whole_array(&r->shape);
    const place *const walked =
        is_everywhere(p) || p->partition.kind == PLACE_OUTLIERS ? &whole : p;
    double scores[SHOWN_VALUES] = {0};
    for (member at = first_member(walked); at.index < r->shape.count; next_member(walked, &at)) {
        const double score = tolcal_is_member(m, p, at.index) ? evidence_at(m, at.index) : 0;
        int rank = SHOWN_VALUES;
        for (; rank > 0 && score > scores[rank - 1]; rank--)
            if (rank < SHOWN_VALUES) {
                scores[rank] = scores[rank - 1];
                shown[rank] = shown[rank - 1];
            }
        if (rank == SHOWN_VALUES)
            continue;
        const double exact = r->sums[at.index].given;
        const double actual = exact + error_in_run(r, 0, at.index);
        scores[rank] = score;
        /* The error was kept in a float, which leaves a little of a value that was 0. */
        shown[rank] = (shown_value){
            at.index, fabs(actual) > 0x1p-23 * fabs(exact) ? round_to(r->format, actual) : 0,
            exact};
    }
    int count = 0; /* one that is far milder than the first may be harmless */
    while (count < SHOWN_VALUES && scores[count] > scores[0] / ELEMENT_FACTOR)
        count++;
    return count;
}
