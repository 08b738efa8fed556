#include "lib/kernel/locate.h"

#define NEARLY_ALL 0.95

typedef struct {
    double count, errors, values;
} square_sums;

static square_sums sum_squares(const moments *m, const place *p)
{
    square_sums s = {0};
    for (member at = first_member(p); at.index < m->record->shape.count; next_member(p, &at)) {
        const element_moments *const e = &m->elements[at.index];
        s.count++;
        s.errors += e->mean * e->mean;
        s.values += e->value * e->value;
    }
    return s;
}

void tolcal_locate_finding(const moments *m, finding *found)
{
    const place_kind kind = found->place.partition.kind;
    if (kind != PLACE_WHOLE && kind != PLACE_GAIN && kind != PLACE_OFFSET)
        return;
    partition partitions[MOST_PARTITIONS];
    const int count = tolcal_partitions(&m->record->shape, partitions);
    const square_sums all = sum_squares(m, &(place){partitions[0], 0});
    double fewest = all.count;
    for (int i = 1; i < count; i++)
        for (place p = {partitions[i], 0}; p.number < partitions[i].count; p.number++) {
            const square_sums s = sum_squares(m, &p);
            /* A place with most of the values' squares would have most of any error's. */
            if (s.count < fewest && s.errors > NEARLY_ALL * all.errors &&
                s.values < all.values / 2) {
                fewest = s.count;
                *found = (finding){p, 0, sqrt(s.errors / s.count), found->allowed,
                                   sqrt(s.values / s.count)};
            }
        }
}
