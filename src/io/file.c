/* Whole files: mapped for reading, and replaced atomically for writing. */
#define _GNU_SOURCE /* for O_TMPFILE */
#include "io/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

#define OWN_DESCRIPTORS "/proc/self/fd"

static bool map_descriptor(int descriptor, size_t size, file_view *view)
{
    if (size == 0)
        return true;
    const void *const bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (bytes == MAP_FAILED)
        return fail("cannot map %s: %s", view->name, strerror(errno));
    view->bytes = bytes;
    view->size = size;
    return true;
}

FILE *open_spool(void)
{
    const char *const folder = getenv("TMPDIR");
    char *const path = text_of("%s/tolcal-XXXXXX", folder && *folder ? folder : "/tmp");
    const int descriptor = mkstemp(path);
    FILE *const spool = descriptor < 0 ? NULL : fdopen(descriptor, "w+b");
    if (!spool)
        note("cannot make the temporary file %s: %s", path, strerror(errno));
    if (descriptor >= 0)
        unlink(path);
    free(path);
    return spool;
}

bool map_spool(FILE *spool, const char *name, file_view *view)
{
    *view = (file_view){name, "", 0};
    const bool ok = fflush(spool) || ferror(spool)
                        ? fail("cannot copy %s to a temporary file: %s", name, strerror(errno))
                        : map_descriptor(fileno(spool), (size_t)ftello(spool), view);
    fclose(spool);
    return ok;
}

static bool spool_descriptor(int descriptor, file_view *view)
{
    char chunk[1 << 16];
    FILE *const spool = open_spool();
    ssize_t got = 0;
    if (!spool)
        return false;
    while (!ferror(spool) && (got = read(descriptor, chunk, sizeof chunk)) > 0)
        fwrite(chunk, 1, (size_t)got, spool);
    if (got >= 0)
        return map_spool(spool, view->name, view);
    note("cannot read %s: %s", view->name, strerror(errno));
    fclose(spool);
    return false;
}

bool map_file(const char *path, file_view *view)
{
    const bool standard = !strcmp(path, "-");
    *view = (file_view){standard ? "standard input" : path, "", 0};
    const int descriptor = standard ? STDIN_FILENO : open(path, O_RDONLY);
    struct stat status;
    if (descriptor < 0 || fstat(descriptor, &status))
        return fail("cannot open %s: %s", view->name, strerror(errno));
    const bool ok = S_ISREG(status.st_mode) && !standard
                        ? map_descriptor(descriptor, (size_t)status.st_size, view)
                        : spool_descriptor(descriptor, view);
    if (!standard)
        close(descriptor);
    return ok;
}

void unmap_file(file_view *view)
{
    if (view->size)
        munmap((void *)view->bytes, view->size);
    view->size = 0;
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

/* A folder that cannot be made shows up, with its cause, when the file is opened. */
static void make_parents(const char *path)
{
    char *const folder = text_of("%s", path);
    for (char *slash = strchr(folder, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(folder, 0777);
        *slash = '/';
    }
    free(folder);
}

/* A file with no name yet, so that nothing is left of it if the program is killed. NULL where the
 * system has no such files, as NFS and macOS have not. */
static FILE *open_nameless(const char *path)
{
#ifdef O_TMPFILE
    const char *const slash = strrchr(path, '/');
    char *const folder = slash ? text_of("%.*s/", (int)(slash - path), path) : text_of(".");
    const int descriptor =
        file_exists(OWN_DESCRIPTORS) ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666) : -1;
    free(folder);
    return descriptor < 0 ? NULL : fdopen(descriptor, "wb");
#else
    (void)path;
    return NULL;
#endif
}

static bool give_name(const new_file *file)
{
    char own[sizeof OWN_DESCRIPTORS + 16];
    snprintf(own, sizeof own, OWN_DESCRIPTORS "/%d", fileno(file->stream));
    unlink(file->temporary);
    return linkat(AT_FDCWD, own, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) == 0;
}

bool begin_file(const char *path, new_file *file)
{
    struct stat status;
    *file = (new_file){.stream = stdout, .path = "standard output"};
    if (!path || !strcmp(path, "-"))
        return true;
    file->path = path;
    /* Renaming over a device or a pipe would destroy it. */
    if (stat(path, &status) || S_ISREG(status.st_mode)) {
        make_parents(path);
        file->temporary = text_of("%s.%ld.tmp", path, (long)getpid());
    }
    file->stream = file->temporary ? open_nameless(path) : NULL;
    file->is_nameless = file->stream != NULL;
    if (!file->is_nameless)
        file->stream = fopen(file->temporary ? file->temporary : path, "wb");
    if (file->stream)
        return true;
    note("cannot write %s: %s", path, strerror(errno));
    free(file->temporary);
    file->temporary = NULL;
    return false;
}

static bool write_out(const new_file *file)
{
    /* A stream keeps no cause for a write that failed earlier. One more fails in the same way. */
    if (ferror(file->stream) && file->temporary)
        fputc('\n', file->stream);
    const bool ok = !fflush(file->stream) && !ferror(file->stream) &&
                    !(file->temporary && fsync(fileno(file->stream)));
    return ok || fail("cannot write %s: %s", file->path, strerror(errno));
}

static bool close_file(const new_file *file, bool keep)
{
    if (file->stream == stdout) {
        clearerr(stdout);
        return keep;
    }
    if (keep && file->is_nameless && !give_name(file))
        keep = fail("cannot write %s: %s", file->path, strerror(errno));
    if (fclose(file->stream) && keep)
        keep = fail("cannot write %s: %s", file->path, strerror(errno));
    return keep;
}

bool finish_files(new_file *files, int count, bool keep)
{
    for (int i = 0; i < count; i++)
        keep = files[i].stream && write_out(&files[i]) && keep;
    for (int i = 0; i < count; i++)
        keep = files[i].stream && close_file(&files[i], keep);
    for (int i = 0; i < count; i++) {
        if (files[i].temporary && keep && rename(files[i].temporary, files[i].path))
            keep = fail("cannot replace %s: %s", files[i].path, strerror(errno));
        if (files[i].temporary && !keep)
            unlink(files[i].temporary);
        free(files[i].temporary);
    }
    return keep;
}

static bool find_program(char path[PATH_MAX])
{
#ifdef __APPLE__
    char given[PATH_MAX];
    uint32_t size = sizeof given;
    return !_NSGetExecutablePath(given, &size) && realpath(given, path);
#else
    return readlink("/proc/self/exe", path, PATH_MAX - 1) > 0;
#endif
}

char *program_folder(void)
{
    char path[PATH_MAX] = {0};
    char *const slash = find_program(path) ? strrchr(path, '/') : NULL;
    return slash ? text_of("%.*s", (int)(slash - path), path) : text_of(".");
}
