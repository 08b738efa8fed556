/* Whole files: mapped for reading, and replaced atomically for writing. */
#ifndef TOLCAL_FILE_H
#define TOLCAL_FILE_H

#include "io/diag.h"

typedef struct {
    const char *name;
    const char *bytes;
    size_t size;
} file_view;

static inline bool starts_with(const file_view *file, const char *bytes)
{
    return file->size >= strlen(bytes) && !memcmp(file->bytes, bytes, strlen(bytes));
}

/* "-" is standard input. What cannot be mapped, such as a pipe, is spooled to a file first. */
bool map_file(const char *path, file_view *view);
void unmap_file(file_view *view);

/* A nameless file under $TMPDIR. map_spool() closes it, whether or not it succeeds. */
FILE *open_spool(void);
bool map_spool(FILE *spool, const char *name, file_view *view);

typedef struct {
    FILE *stream;
    const char *path;
    char *temporary;  /* its name until it replaces the old one */
    bool is_nameless; /* it gets even that only once it is whole */
} new_file;

/* Starts a file beside `path`, making its folders. A NULL path or "-" is standard output. */
bool begin_file(const char *path, new_file *file);

/* Puts the files in their places if all are whole and `keep` is true; else the old ones stay. */
bool finish_files(new_file *files, int count, bool keep);

bool file_exists(const char *path);

/* The folder of the running program, allocated. */
char *program_folder(void);

#endif
