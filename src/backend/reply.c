/* Reading a child's reply, which may be anything at all. */
#include "backend/reply.h"

#include <errno.h>

#include "io/diag.h"

#define LONGEST_TEXT (1 << 16)
#define MOST_ELEMENTS (1 << 27) /* as the child has it too */

/* A signal, such as the one that asks for a checkpoint, does not end the wait. */
static bool read_whole(FILE *from, void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        done += fread((char *)bytes + done, 1, size - done, from);
        if (done < size && (feof(from) || errno != EINTR))
            return false;
        clearerr(from);
    }
    return true;
}

static bool read_text(FILE *from, size_t size, char text[REPLY_TEXT_SIZE])
{
    char whole[LONGEST_TEXT];
    if (!read_whole(from, whole, size))
        return false;
    const size_t kept = size < REPLY_TEXT_SIZE ? size : REPLY_TEXT_SIZE - 1;
    memcpy(text, whole, kept);
    text[kept] = '\0';
    return true;
}

reply_kind read_reply(FILE *from, void *values, size_t values_size, char text[REPLY_TEXT_SIZE])
{
    int64_t head[2];
    text[0] = '\0';
    if (!read_whole(from, head, sizeof head))
        return REPLY_ENDED;
    const int64_t kind = head[0];
    const int64_t size = head[1];
    if (kind == REPLY_VALUES || kind == REPLY_NARROW_VALUES) {
        if (!values || size != (int64_t)values_size)
            return REPLY_GARBLED;
        return read_whole(from, values, values_size) ? (reply_kind)kind : REPLY_ENDED;
    }
    const bool has_text = (kind >= REPLY_READY && kind <= REPLY_FAILED) || kind == REPLY_ARRAYS;
    if (!has_text || size < 0 || size > LONGEST_TEXT)
        return REPLY_GARBLED;
    return read_text(from, (size_t)size, text) ? (reply_kind)kind : REPLY_ENDED;
}

reply_kind read_array(FILE *from, tolcal_array *array)
{
    array_head head;
    *array = (tolcal_array){0};
    if (!read_whole(from, &head, sizeof head))
        return REPLY_ENDED;
    head.dtype[WIRE_WORD_SIZE - 1] = '\0';
    const int dtype = tolcal_word_find(&tolcal_dtypes, head.dtype);
    if (dtype < 0 || head.rank < 0 || head.rank > TOLCAL_MAX_RANK)
        return REPLY_GARBLED;
    array->dtype = (tolcal_dtype)dtype;
    array->rank = (int)head.rank;
    int64_t count = 1;
    for (int axis = array->rank - 1; axis >= 0; axis--) {
        if (head.shape[axis] < 1 || head.shape[axis] > MOST_ELEMENTS / count)
            return REPLY_GARBLED;
        array->shape[axis] = head.shape[axis];
        array->strides[axis] = count;
        count *= head.shape[axis];
    }
    if (head.bytes != count * format_of(array->dtype)->bytes)
        return REPLY_GARBLED;
    void *const data = allocate(head.bytes, 1);
    array->data = data;
    return read_whole(from, data, (size_t)head.bytes) ? REPLY_ARRAYS : REPLY_ENDED;
}
