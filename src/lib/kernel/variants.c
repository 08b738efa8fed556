/* The kinds of variant. To add one, give it a bit in tolcal.h, and a row in `variant_kinds`. */
#include "lib/kernel/variants.h"

#include <inttypes.h>
#include <stdlib.h>

#include "lib/text.h"

/* These bound the cost of a search, which grows with neither the inputs nor their axes. */
#define MOST_SINGLE_INPUTS 4
#define MOST_LENGTHS 4
#define MOST_LONE_AXES 16
#define MOST_VARIANTS (27 + 4 * MOST_SINGLE_INPUTS + 3 * MOST_LENGTHS + MOST_LONE_AXES)
/* A long axis is to pass the usual limits of one block: 1,024 threads, and 2^16 elements. */
#define LONGER_BY 10
#define LONGEST 2049
#define MOST_ELEMENTS 0x1p17
/* A short one is to leave most of a block of 128 threads idle. */
#define SHORTER_BY 3
#define SHORT_BLOCK 44

typedef struct {
    const tolcal_runs *runs;
    const input_set *given;
    variant_list *list;
    uint32_t kind;
} lister;

static bool spoils_equal_halves(const lister *l, const resizing *how)
{
    for (size_t i = 0; i < l->given->count; i++) {
        const input_facts *const input = &l->list->facts[i];
        if (input->has_equal_halves && (how->scope == RESIZE_ALL || how->from == input->width))
            return true;
    }
    return false;
}

TOLCAL_PRINTF(3, 4) static void add_variant(lister *l, variant v, const char *format, ...)
{
    bool is_taken = !v.takes && !spoils_equal_halves(l, &v.size);
    for (size_t i = 0; v.takes && !is_taken && i < l->given->count; i++)
        is_taken = v.takes(&v, l->list->facts, l->given->count, i);
    if (!is_taken)
        return;
    const int used =
        l->kind ? snprintf(v.name, sizeof v.name, "%s: ", tolcal_variant_kind_name(l->kind)) : 0;
    va_list arguments;
    va_start(arguments, format);
    tolcal_format(v.name + used, sizeof v.name - (size_t)used, format, arguments);
    va_end(arguments);
    v.kind = l->kind;
    l->list->items[l->list->count++] = v;
}

/* ---- Which inputs a variant changes ---- */

static bool takes_floats(const variant *v, const input_facts *all, size_t count, size_t i)
{
    (void)v, (void)count;
    return all[i].is_varied;
}

static bool has_both_signs(const input_facts *input)
{
    return input->low < 0 && input->high > 0;
}

static bool any_has_both_signs(const input_facts *all, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (has_both_signs(&all[i]))
            return true;
    return false;
}

/* That spares variances and probabilities. But if no input has both signs, as when all come from
 * rand(), the first is taken for the data. */
static bool takes_signed(const variant *v, const input_facts *all, size_t count, size_t i)
{
    bool is_the_data = !any_has_both_signs(all, count);
    for (size_t k = 0; k < i; k++)
        is_the_data &= !all[k].is_varied;
    return takes_floats(v, all, count, i) && (has_both_signs(&all[i]) || is_the_data);
}

static bool takes_wide_signed(const variant *v, const input_facts *all, size_t count, size_t i)
{
    return takes_signed(v, all, count, i) && all[i].format->bytes >= 4;
}

/* The matrices; or the vectors, if there are none. */
static bool takes_rows(const variant *v, const input_facts *all, size_t count, size_t i)
{
    for (size_t k = 0; all[i].rank < 2 && k < count; k++)
        if (all[k].is_varied && all[k].rank >= 2)
            return false;
    return takes_floats(v, all, count, i) && all[i].count > 1;
}

static bool takes_channels(const variant *v, const input_facts *all, size_t count, size_t i)
{
    return takes_rows(v, all, count, i) && !all[i].has_equal_halves;
}

static bool takes_one(const variant *v, const input_facts *all, size_t count, size_t i)
{
    return takes_floats(v, all, count, i) && i == v->input;
}

static bool takes_indices(const variant *v, const input_facts *all, size_t count, size_t i)
{
    (void)v, (void)count;
    return all[i].is_indices;
}

/* ---- The kinds ---- */

static double times_amount(const variant *v, const input_facts *input, int64_t index, double x)
{
    (void)input, (void)index;
    return x * v->amount;
}

/* The largest value comes to lie in the binade at that share of the type's range of exponents. */
static double toward_an_end(const variant *v, const input_facts *input, int64_t index, double x)
{
    (void)index;
    const number_format *const f = input->format;
    const double top = v->amount > 0 ? floor(v->amount * logb(f->max)) : f->min_exponent;
    const double largest = larger(-input->low, input->high);
    return largest > 0 ? ldexp(x, (int)(top - logb(largest))) : x;
}

static void add_factor(lister *l, double factor)
{
    const variant v = {.change = times_amount, .takes = takes_floats, .amount = factor};
    if (factor > 0 && factor < 1)
        add_variant(l, v, "inputs times 1/%g", 1 / factor);
    else
        add_variant(l, v, "inputs times %g", factor);
}

/* 4 gives confident logits and reaches a soft cap, and 32 overflows an exponential that lacks its
 * maximum. The other two bring a variance near a norm's eps. Powers of two scale exactly. */
static void list_scales(lister *l)
{
    static const double factors[] = {4, 32, 1.0 / 8, 1.0 / 128};
    for (int i = 0; i < COUNT_OF(factors); i++)
        add_factor(l, factors[i]);
    variant v = {.test = JUDGED_GROSSLY, .change = toward_an_end, .takes = takes_floats};
    add_variant(l, v, "subnormal values");
    v.amount = 0.55;
    add_variant(l, v, "values whose squares overflow");
    v.amount = 1;
    add_variant(l, v, "values up to the end of the range");
}

static double with_sign(const variant *v, const input_facts *input, int64_t index, double x)
{
    (void)input, (void)index;
    return isfinite(x) ? copysign(x, v->amount) : x;
}

static bool takes_other_sign(const variant *v, const input_facts *all, size_t count, size_t i)
{
    return takes_signed(v, all, count, i) && (v->amount < 0 ? all[i].high > 0 : all[i].low < 0);
}

/* rand()'s values come to lie between -4 and 4, as randn()'s do. */
static double around_zero(const variant *v, const input_facts *input, int64_t index, double x)
{
    (void)v, (void)index;
    return 8 * (x - (input->low / 2 + input->high / 2));
}

/* An example with no input of both signs does not show which may have them, so each is tried. */
static void list_centred(lister *l)
{
    if (any_has_both_signs(l->list->facts, l->given->count))
        return;
    int listed = 0;
    for (size_t i = 0; i < l->given->count; i++) {
        const input_facts *const input = &l->list->facts[i];
        char room[32];
        if (input->is_varied && input->low < input->high && listed++ < MOST_SINGLE_INPUTS)
            add_variant(l, (variant){.change = around_zero, .takes = takes_one, .input = i},
                        "both signs in %.40s", tolcal_input_name(l->runs, i, room));
    }
}

static void list_signs(lister *l)
{
    list_centred(l);
    add_variant(l, (variant){.change = with_sign, .takes = takes_other_sign, .amount = -1},
                "all negative");
    add_variant(l, (variant){.change = with_sign, .takes = takes_other_sign, .amount = 1},
                "all positive");
}

static double plus_deviations(const variant *v, const input_facts *input, int64_t index, double x)
{
    (void)index;
    return x + v->amount * input->deviation;
}

/* 16 leaves bf16 four bits of the deviation. At -128, exp underflows in f32 unless the true maximum
 * is taken off. At 2^12, a variance that is taken from the squares has no bit left in f32. */
static void list_offsets(lister *l)
{
    variant v = {.change = plus_deviations, .takes = takes_signed, .amount = 16};
    add_variant(l, v, "plus 16 deviations");
    v.amount = -128;
    add_variant(l, v, "minus 128 deviations");
    v.amount = 4096;
    v.takes = takes_wide_signed;
    add_variant(l, v, "plus 4096 deviations");
}

static double in_last_channel(const variant *v, const input_facts *input, int64_t index, double x)
{
    return index % input->width == input->width - 1 ? x * v->amount : x;
}

/* Language models' activations have channels of that size. The last one also tests a partial tile.
 */
static void list_outliers(lister *l)
{
    add_variant(l, (variant){.change = in_last_channel, .takes = takes_channels, .amount = 50},
                "the last channel times 50");
}

/* The place of an element in the middle row, or -1. A vector is one row. */
static int64_t in_middle_row(const input_facts *input, int64_t index)
{
    return index / input->width == input->count / input->width / 2 ? index % input->width : -1;
}

static double zero_row(const variant *v, const input_facts *input, int64_t index, double x)
{
    (void)v;
    return in_middle_row(input, index) >= 0 && isfinite(x) ? 0 : x;
}

static void list_zeros(lister *l)
{
    add_variant(l, (variant){.change = zero_row, .takes = takes_rows}, "a row of zeros");
    add_variant(l, (variant){.change_integers = tolcal_zero_an_integer, .takes = takes_indices},
                "an integer made 0");
}

/* A running maximum often fails on a first tile that is all -inf, and hides a NaN that comes later.
 * The last element is the likeliest to be padding, which must not reach the result. */
static double special_value(const variant *v, const input_facts *input, int64_t index, double x)
{
    const int64_t column = in_middle_row(input, index);
    const int64_t middle = input->width / 2;
    if (isnan(v->amount))
        return column == middle ? v->amount : x;
    if (v->amount < 0)
        return column >= 0 && column < max_i64(middle, 1) ? v->amount : x;
    return index == input->count - 1 ? v->amount : x;
}

static void list_specials(lister *l)
{
    int listed = 0;
    for (size_t i = 0; i < l->given->count && listed < MOST_SINGLE_INPUTS; i++) {
        const input_facts *const input = &l->list->facts[i];
        char room[32];
        const char *const name = tolcal_input_name(l->runs, i, room);
        variant v = {.test = JUDGED_AS_SPECIAL,
                     .change = special_value,
                     .takes = takes_one,
                     .amount = NAN,
                     .input = i};
        if (!input->is_varied || input->has_equal_halves)
            continue;
        listed++;
        add_variant(l, v, "a NaN in %.40s", name);
        if (!input->format->has_infinity)
            continue;
        v.amount = INFINITY;
        add_variant(l, v, "an infinity in %.40s", name);
        v.amount = -INFINITY;
        add_variant(l, v, "half a row of -inf in %.40s", name);
    }
}

static void list_layouts(lister *l)
{
    add_variant(l, (variant){.test = JUDGED_BY_BITS, .layout = LAYOUT_TRANSPOSED},
                "transposed in memory");
    add_variant(l, (variant){.test = JUDGED_BY_BITS, .layout = LAYOUT_PADDED},
                "gaps between the rows");
    add_variant(l, (variant){.test = JUDGED_BY_BITS, .layout = LAYOUT_STRIDED},
                "gaps between the elements");
}

/* The largest input, once every axis of one length has another. */
static double elements_at(const lister *l, int64_t from, int64_t to)
{
    double most = 0;
    for (size_t i = 0; i < l->given->count; i++) {
        double count = (double)l->list->facts[i].count;
        for (int axis = 0; axis < tolcal_free_rank(l->runs, l->given, i); axis++)
            count *= l->given->arrays[i].shape[axis] == from ? (double)to / (double)from : 1;
        most = larger(most, count);
    }
    return most;
}

static void add_length(lister *l, variant_test test, int64_t from, int64_t to)
{
    add_variant(l, (variant){.test = test, .size = {.from = from, .to = to}},
                "length %" PRId64 " made %" PRId64, from, to);
}

static void add_long_axis(lister *l, int64_t from)
{
    int64_t to = min_i64(LONGER_BY * from + 1, LONGEST);
    while (to > 2 * from && elements_at(l, from, to) > MOST_ELEMENTS)
        to -= from;
    if (to > 2 * from)
        add_length(l, JUDGED_GROSSLY, from, to);
}

/* Well short of a block, and odd. */
static void add_short_axis(lister *l, int64_t from)
{
    const int64_t to = min_i64(from / SHORTER_BY, SHORT_BLOCK) | 1;
    if (to > 1)
        add_length(l, JUDGED_IN_FULL, from, to);
}

/* Two lengths may be equal only by chance, as in a square matrix. The reference refuses the rest.
 * None becomes 1, which it would broadcast. Where three axes or more share a length, the others may
 * be tied together, as the heads of keys and values are. So there the first input's is doubled. */
static void list_lone_axes(lister *l)
{
    int listed = 0;
    for (size_t i = 0; i < l->given->count; i++)
        for (int axis = 0; axis < tolcal_free_rank(l->runs, l->given, i); axis++) {
            char room[32];
            const int64_t from = l->given->arrays[i].shape[axis];
            const int sharing = tolcal_count_axes(l->runs, l->given, from);
            const int64_t lengths[] = {from / 2, i == 0 && sharing > 2 && from > 1 ? 2 * from : 0};
            resizing lone = {.scope = RESIZE_AXIS, .from = from, .input = i, .axis = axis};
            for (int k = 0; k < COUNT_OF(lengths); k++) {
                lone.to = lengths[k];
                if (lone.to > 1 && role_of_input(l->runs, i) == TOLCAL_ARGUMENT && sharing > 1 &&
                    listed++ < MOST_LONE_AXES)
                    add_variant(l, (variant){.test = JUDGED_GROSSLY, .size = lone},
                                "axis %d of %.40s alone made %" PRId64, axis,
                                tolcal_input_name(l->runs, i, room), lone.to);
            }
        }
}

static void list_sizes(lister *l)
{
    if (!l->runs->can_resize)
        return;
    int64_t lengths[MOST_LENGTHS];
    const int count = tolcal_list_lengths(l->runs, l->given, lengths, MOST_LENGTHS);
    for (int i = 0; i < count; i++)
        for (int64_t to = lengths[i] - 1; to <= lengths[i] + 1; to += 2)
            add_length(l, JUDGED_IN_FULL, lengths[i], to);
    if (count > 1) /* so that the number of elements is odd too */
        add_variant(l, (variant){.size = {.scope = RESIZE_ALL, .to = 1}},
                    "every length one longer");
    int64_t longest = 0;
    for (int i = 0; i < count; i++) {
        add_long_axis(l, lengths[i]);
        longest = max_i64(longest, lengths[i]);
    }
    add_short_axis(l, longest);
    list_lone_axes(l);
}

static void list_repeats(lister *l)
{
    add_variant(l, (variant){.change_integers = tolcal_repeat_indices, .takes = takes_indices},
                "indices drawn from a few of their own values");
}

typedef struct {
    const char *name;
    void (*list)(lister *l);
    const char *why_none;
} variant_kind;

static const variant_kind variant_kinds[VARIANT_KINDS] = {
    {"scale", list_scales, "no input holds floats that may change"},
    {"sign", list_signs, "no input holds floats that may change"},
    {"offset", list_offsets, "no input holds floats that may change"},
    {"outlier", list_outliers, "no input holds floats that may change"},
    {"zeros", list_zeros, "no input holds floats that may change"},
    {"special", list_specials, "no input holds floats that may change"},
    {"layout", list_layouts, ""},
    {"size", list_sizes, "no shape can be changed"},
    {"repeats", list_repeats, "no input holds indices"}};

static const variant_kind *kind_of_bit(uint32_t kind)
{
    for (int i = 0; i < VARIANT_KINDS; i++)
        if (kind == 1U << i)
            return &variant_kinds[i];
    return NULL;
}

const char *tolcal_variant_kind_name(uint32_t kind)
{
    return kind_of_bit(kind) ? kind_of_bit(kind)->name : NULL;
}

const char *tolcal_why_no_variants(uint32_t kind)
{
    return kind_of_bit(kind ? kind : TOLCAL_VARY_SCALE)->why_none;
}

/* ---- Listing and making them ---- */

tolcal_status tolcal_list_variants(const tolcal_runs *runs, const input_set *given,
                                   variant_list *list)
{
    *list = (variant_list){
        .facts = calloc(given->count + 1, sizeof *list->facts),
        .items = calloc(MOST_VARIANTS + runs->vary.factor_count, sizeof *list->items)};
    if (!list->facts || !list->items)
        return TOLCAL_NO_MEMORY;
    lister l = {.runs = runs, .given = given, .list = list};
    for (size_t i = 0; (runs->vary.kinds || runs->vary.factor_count) && i < given->count; i++)
        list->facts[i] = tolcal_facts_of(runs, given, i);
    for (size_t i = 0; i < runs->vary.factor_count; i++)
        add_factor(&l, runs->vary.factors[i]);
    for (int i = 0; i < VARIANT_KINDS; i++) {
        l.kind = 1U << i;
        if (runs->vary.kinds & l.kind)
            variant_kinds[i].list(&l);
    }
    return TOLCAL_OK;
}

void tolcal_free_variants(variant_list *list)
{
    free(list->facts);
    free(list->items);
}

/* Returns whether a finite value has overflowed. */
static bool change_values(const variant *v, const input_facts *input, void *values)
{
    bool has_overflowed = false;
    for (int64_t i = 0; i < input->count; i++) {
        const double x = load_number(input->format, values, i);
        const double changed = v->change(v, input, i, x);
        has_overflowed |= isfinite(x) && v->test != JUDGED_AS_SPECIAL &&
                          !(fabs(round_to(input->format, changed)) <= input->format->max);
        store_number(input->format, values, i, changed);
    }
    return has_overflowed;
}

tolcal_status tolcal_make_variant(const tolcal_runs *runs, const input_set *given,
                                  const variant_list *list, const variant *v, input_set *made,
                                  const char **why)
{
    if (is_resized(v))
        return tolcal_resize_inputs(runs, given, &v->size, made);
    tolcal_status status = tolcal_borrow_inputs(given, made);
    *why = "no input has such a layout";
    if (status == TOLCAL_OK && v->layout)
        return tolcal_lay_out_inputs(runs, v->layout, made) ? TOLCAL_OK : TOLCAL_MISMATCH;
    *why = "an input overflows";
    for (size_t i = 0; status == TOLCAL_OK && i < given->count; i++) {
        if (!v->takes(v, list->facts, given->count, i))
            continue;
        status = tolcal_own_input(made, i);
        if (status == TOLCAL_OK && v->change_integers)
            v->change_integers(made, i);
        else if (status == TOLCAL_OK && change_values(v, &list->facts[i], made->memory[i]))
            status = TOLCAL_MISMATCH;
    }
    return status;
}
