/* Any bytes as a child's replies. Values must fill their array exactly, and text must end. */
#include "backend/reply.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size < 2)
        return 0;
    /* The first byte says how many bytes of values are awaited; none, as after a question. */
    const size_t awaited = data[0];
    void *const values = awaited ? malloc(awaited) : NULL;
    FILE *const from = fmemopen((void *)(data + 1), size - 1, "rb");
    for (reply_kind kind = REPLY_READY; from && kind < REPLY_ENDED;) {
        char text[REPLY_TEXT_SIZE];
        const long before = ftell(from);
        kind = read_reply(from, values, awaited, text);
        require(kind >= REPLY_READY && kind <= REPLY_GARBLED && strlen(text) < sizeof text);
        if (kind == REPLY_VALUES || kind == REPLY_NARROW_VALUES)
            require(values && (size_t)(ftell(from) - before) == 2 * sizeof(int64_t) + awaited);
    }
    if (from)
        fclose(from);
    free(values);
    return 0;
}
