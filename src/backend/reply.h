/* What a framework's child process answers. src/python/tolcal/_backend/wire.py is the other end. */
#ifndef TOLCAL_REPLY_H
#define TOLCAL_REPLY_H

#include "core/common.h"

#define REPLY_TEXT_SIZE 448

typedef enum {
    REPLY_READY =
        1,        /* to the start: the device and the versions, a line each. To a question: yes */
    REPLY_LACKS,  /* to a question: no, with the reason if that is worth telling */
    REPLY_FAILED, /* the text says why */
    REPLY_VALUES,
    REPLY_NARROW_VALUES, /* they were rounded to the inputs' type */
    REPLY_ARRAYS,        /* the text is their number, and they follow it */
    REPLY_ENDED,         /* these two are not sent: the stream ended, */
    REPLY_GARBLED        /* or held something that was not asked for */
} reply_kind;

/* A reply is its kind and its size, as two int64_t, and then that many bytes. Values must fill
 * `values` exactly. Text is cut to fit, and is "" if there is none. */
reply_kind read_reply(FILE *from, void *values, size_t values_size, char text[REPLY_TEXT_SIZE]);

#define WIRE_WORD_SIZE 16

/* An array is sent as this, and then its bytes. Strides count elements. */
typedef struct {
    char dtype[WIRE_WORD_SIZE];
    int64_t rank, shape[TOLCAL_MAX_RANK], strides[TOLCAL_MAX_RANK], bytes;
} array_head;

/* Reads a contiguous array into memory of its own, and gives REPLY_ARRAYS; or else how it failed.
 */
reply_kind read_array(FILE *from, tolcal_array *array);

#endif
