/* How the tools report trouble and get memory. */
#include "io/diag.h"

#include <inttypes.h>
#include <search.h>
#include <time.h>
#include <unistd.h>

#define BAR_WIDTH 30

static bool bar_is_showing;

static void erase_bar(void)
{
    if (bar_is_showing)
        fprintf(stderr, "\r%79s\r", "");
    bar_is_showing = false;
}

void note_at(const place *at, const char *format, ...)
{
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (char *c = text; *c; c++) /* a file's bytes must not drive the terminal */
        if ((unsigned char)*c < ' ')
            *c = '?';
    erase_bar();
    if (at && at->line)
        fprintf(stderr, "tolcal: %s:%" PRId64 ": %s\n", at->name, at->line, text);
    else
        fprintf(stderr, "tolcal: %s%s%s\n", at ? at->name : "", at ? ": " : "", text);
}

void *or_exit(void *memory)
{
    if (!memory) {
        note("out of memory");
        exit(EXIT_TROUBLE);
    }
    return memory;
}

void *allocate(int64_t count, size_t size)
{
    return or_exit(calloc((size_t)max_i64(count, 1), size));
}

void *with_room(void *items, int64_t count, size_t size)
{
    if ((count & (count - 1)) == 0) /* the capacity is the next power of two */
        items = or_exit(realloc(items, (size_t)max_i64(2 * count, 1) * size));
    memset((char *)items + (size_t)count * size, 0, size);
    return items;
}

char *text_of(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *const text = allocate(length + 1, 1);
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

static int compare_texts(const void *x, const void *y)
{
    return strcmp(x, y);
}

const char *interned(const char *text)
{
    static void *tree;
    void *node = tfind(text, &tree, compare_texts);
    if (!node)
        node = or_exit(tsearch(text_of("%s", text), &tree, compare_texts));
    return *(const char **)node;
}

void show_progress(const char *doing, double fraction)
{
    static double last_drawn;
    if (fraction >= 1) {
        erase_bar();
        return;
    }
    if ((bar_is_showing && seconds_now() - last_drawn < 0.1) || !isatty(STDERR_FILENO))
        return;
    char bar[BAR_WIDTH + 1] = {0};
    for (int i = 0; i < BAR_WIDTH; i++)
        bar[i] = i < fraction * BAR_WIDTH ? '#' : '.';
    fprintf(stderr, "\r[%s] %3.0f%% %-41.41s", bar, floor(100 * fraction), doing);
    bar_is_showing = true;
    last_drawn = seconds_now();
}
