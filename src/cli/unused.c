/* Flags that a comparison takes, but has no use for. */
#include "cli/unused.h"

enum {
    HAS_ADDED = 1 << 20,
    HAS_PEER = 1 << 21,
    HAS_TEXT = 1 << 22,
    HAS_SHAPELESS = 1 << 23,
    HAS_PARTIALS = 1 << 24,
    HAS_UNSEEN_TERMS = 1 << 25,
    HAS_UNTYPED_REFERENCE = 1 << 26,
    HAS_PLAIN_UNIT = 1 << 27 /* one that is no tensor core */
};

/* Each is used if the comparison has any of these. */
static const struct {
    const char *flag;
    unsigned needs;
} uses[] = {
    {"n", HAS_TERMS},
    {"alpha", HAS_TERMS},
    {"beta", HAS_TERMS},
    {"scale", HAS_SCALE},
    {"range", HAS_RANGE},
    {"scale-b", HAS_PRODUCT},
    {"promote-every", HAS_PRODUCT | HAS_SCORES | HAS_WINDOWS},
    {"unit", HAS_PRODUCT | HAS_SCORES | HAS_WINDOWS | HAS_PLAIN_UNIT},
    {"dtype-b", HAS_PRODUCT | HAS_INPUT_B},
    {"row-pointers", HAS_PRODUCT},
    {"row-indices", HAS_PRODUCT},
    {"scale-c", HAS_ADDED},
    {"order", HAS_ROUNDED_SUM},
    {"split-k", HAS_PARTIALS},
    {"partial", HAS_ROUNDED_SUM},
    {"signs", HAS_UNSEEN_TERMS},
    {"reference", HAS_REFERENCE},
    {"reference-order", HAS_PEER},
    {"expected-type", HAS_UNTYPED_REFERENCE},
    {"input", HAS_INPUT},
    {"input-shape", HAS_INPUT},
    {"input-b", HAS_INPUT_B},
    {"input-b-shape", HAS_INPUT_B},
    {"input-c", HAS_INPUT_C},
    {"eps", HAS_EPS},
    {"causal", HAS_SCORES},
    {"mask", HAS_SCORES},
    {"softmax-scale", HAS_SCORES},
    {"stride", HAS_WINDOWS},
    {"padding", HAS_WINDOWS},
    {"dilation", HAS_WINDOWS},
    {"groups", HAS_WINDOWS},
    {"decimal", HAS_TEXT},
    {"shape", HAS_SHAPELESS},
    {"raw-type", HAS_SHAPELESS},
};

void warn_of_unused(const arguments *args, const tolcal_spec *spec, const compare_files *files,
                    unsigned has)
{
    for (int role = 0; role < ROLES; role++) {
        const file_kind kind = files->loaded[role].kind;
        if (kind == FILE_TEXT)
            has |= HAS_TEXT;
        const bool is_untyped =
            kind == FILE_TEXT || kind == FILE_RAW ||
            (files->arrays[role] && format_of(files->arrays[role]->dtype)->bytes <= 2);
        if (is_untyped)
            has |= HAS_SHAPELESS;
        if (is_untyped && (role == ROLE_EXPECTED || role == ROLE_BETTER))
            has |= HAS_UNTYPED_REFERENCE;
    }
    if (!is_tensor(spec->unit))
        has |= HAS_PLAIN_UNIT;
    if (files->arrays[ROLE_EXPECTED])
        has |= HAS_REFERENCE;
    if (has & HAS_TERMS && spec->beta.value != 0 && !files->arrays[ROLE_C])
        has |= HAS_ADDED;
    if (has & HAS_ROUNDED_SUM && has & HAS_REFERENCE &&
        (!spec->reference || spec->reference == TOLCAL_PEER))
        has |= HAS_PEER;
    if (has & HAS_ROUNDED_SUM && spec->partial)
        has |= HAS_PARTIALS;
    if (has & HAS_ROUNDED_SUM &&
        (!files->arrays[ROLE_A] || files->arrays[ROLE_POINTERS] || files->arrays[ROLE_INDICES]))
        has |= HAS_UNSEEN_TERMS;
    for (int i = 0; i < COUNT_OF(uses); i++)
        if (has_flag(args, uses[i].flag) && !(has & uses[i].needs))
            note("warning: --%s is not used in this comparison of %s", uses[i].flag,
                 text_flag(args, "op", "sum"));
}
