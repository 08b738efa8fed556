/* Finding and opening a back end. */
#include "backend/backend.h"

#include <dlfcn.h>
#include <inttypes.h>

#include "backend/plugin_crash.h"
#include "io/digest.h"
#include "io/file.h"
#include "io/table.h"
#include "trials.h"

#define CUDA_OBJECT "tolcal-cuda.so"

static bool refuse(backend *b, const char *why)
{
    snprintf(b->error, sizeof b->error, "%s", why);
    b->calls = NULL;
    return false;
}

/* The object stays loaded: drivers and thread pools seldom survive dlclose(). */
static bool load(const char *path, int flags, backend *b)
{
    void *const object = dlopen(path, RTLD_NOW | RTLD_LOCAL | flags);
    if (!object)
        return refuse(b, dlerror());
    const tolcal_backend *(*entry)(void) = NULL;
    const void *const symbol = dlsym(object, "tolcal_backend_v1");
    memcpy(&entry, &symbol, sizeof entry);
    if (!entry)
        return refuse(b, "it does not export tolcal_backend_v1");
    b->calls = entry();
    if (!b->calls || !b->calls->name || !b->calls->kernel || !b->calls->compute)
        return refuse(b, "its tolcal_backend lacks name, kernel or compute");
    if (b->calls->generator && b->calls->generator->range_size != sizeof(trial_range))
        return refuse(b, "it comes from another version of tolcal");
    return true;
}

/* Beside the program in a build, or under lib/ once installed. */
static bool load_cuda(backend *b)
{
    char *const folder = program_folder();
    char *const built = text_of("%s/" CUDA_OBJECT, folder);
    char *const installed = text_of("%s/../lib/tolcal/" CUDA_OBJECT, folder);
    const char *const path = file_exists(built) ? built : installed;
    const bool ok = file_exists(path)
                        ? load(path, 0, b)
                        : refuse(b, "this tolcal was built without CUDA, which needs nvcc");
    free(installed);
    free(built);
    free(folder);
    return ok;
}

/* GSL brings a CBLAS of its own into this program, and a plug-in that calls OpenBLAS or MKL would
 * otherwise measure that one instead. AddressSanitizer refuses the flag. */
static int own_libraries_first(void)
{
#ifdef RTLD_DEEPBIND
    return dlsym(dlopen(NULL, RTLD_NOW), "__asan_init") ? 0 : RTLD_DEEPBIND;
#else
    return 0;
#endif
}

static bool load_plugin(const char *which, backend *b)
{
    char *const path = text_of("%s%s", strchr(which, '/') ? "" : "./", which);
    const bool ok = file_exists(path)
                        ? load(path, own_libraries_first(), b)
                        : refuse(b, "no such file; choose from auto, cpu, cuda, torch:DEVICE, "
                                    "jax:PLATFORM, python:FILE.py or a plug-in's path");
    free(path);
    return ok;
}

static bool open_device(int device, backend *b)
{
    char name[ORIGIN_TEXT] = "";
    char versions[ORIGIN_TEXT] = "";
    if (!b->calls->open && device != 0)
        return refuse(b, "it has only device 0");
    const char *const error =
        b->calls->open ? b->calls->open(device, name, versions, sizeof name - 1) : NULL;
    if (error)
        return refuse(b, error);
    copy_plain_text(b->name, sizeof b->name, b->calls->name);
    copy_plain_text(b->device, sizeof b->device, name);
    copy_plain_text(b->versions, sizeof b->versions, versions);
    return true;
}

/* The file's digest goes among the versions, so that no checkpoint or shard of one build is ever
 * taken for another's. */
static void add_build(const char *path, backend *b)
{
    char versions[ORIGIN_TEXT];
    file_view file;
    if (!map_file(path, &file))
        return;
    snprintf(versions, sizeof versions, "%.100s / build %08" PRIx32, b->versions,
             digest_bytes(DIGEST_START, file.bytes, file.size));
    memcpy(b->versions, versions, sizeof versions);
    unmap_file(&file);
}

static bool open_plugin(const char *which, int device, backend *b)
{
    enter_plugin(which, "opening device %d", device);
    const bool ok = load_plugin(which, b) && open_device(device, b);
    leave_plugin();
    if (ok && !is_gpu(b))
        add_build(which, b);
    return ok;
}

static bool open_framework(const char *which, int device, backend *b)
{
    const char *const file = framework_file(which);
    if (file && !file_exists(file))
        return refuse(b, "no such file");
    choose_framework(which);
    b->calls = &framework_backend;
    if (!open_device(device, b))
        return false;
    /* Shards may have the file in different folders. */
    const char *const slash = file ? strrchr(file, '/') : NULL;
    char *const name = slash ? text_of("python:%s", slash + 1) : text_of("%s", which);
    copy_plain_text(b->name, sizeof b->name, name);
    free(name);
    if (file)
        add_build(file, b);
    return true;
}

bool open_backend(const char *which, int device, backend *b)
{
    const bool automatic = !strcmp(which, "auto");
    *b = (backend){0};
    if (names_framework(which))
        return open_framework(which, device, b);
    if (automatic || !strcmp(which, "cuda")) {
        if (load_cuda(b) && open_device(device, b))
            return true;
        if (!automatic || device != 0)
            return false;
    } else if (strcmp(which, "cpu") != 0) {
        return open_plugin(which, device, b);
    }
    b->calls = &cpu_backend;
    return open_device(device, b);
}

void close_backend(backend *b)
{
    if (b->calls && b->calls->close) {
        enter_plugin(b->name, "closing its device");
        b->calls->close();
        leave_plugin();
    }
    b->calls = NULL;
}

const char *backend_kernel(const backend *b, const tolcal_problem *problem, int i)
{
    if (b->calls->generator)
        return b->calls->kernel(problem, i);
    enter_plugin(b->name, "naming its kernel for op=%s dtype=%s", op_name(problem->op),
                 dtype_name(problem->dtype));
    const char *const name = b->calls->kernel(problem, i);
    leave_plugin();
    return name;
}

/* The error is valid only until the next call, so it is reported here or never. */
static call_outcome compute(const backend *b, const tolcal_problem *problem, bool may_decline)
{
    if (is_framework(b))
        return framework_compute(problem, may_decline);
    const char *const error = b->calls->compute(problem);
    if (error && may_decline)
        return CALL_DECLINED;
    if (error)
        note("%s: %s", b->name, error);
    return error ? CALL_FAILED : CALL_DONE;
}

static call_outcome compute_in_turn(const backend *b, const tolcal_problem *problem,
                                    bool may_decline)
{
    call_outcome outcome = CALL_FAILED;
    if (b->calls == &cpu_backend)
        return compute(b, problem, may_decline);
#pragma omp critical(backend)
    {
        enter_plugin(
            b->name, "computing op=%s dtype=%s acc=%s order=%s unit=%s kernel=%s n=%" PRId64,
            op_name(problem->op), dtype_name(problem->dtype), dtype_name(problem->acc),
            order_name(problem->order), unit_name(problem->unit), problem->kernel, problem->n);
        outcome = compute(b, problem, may_decline);
        leave_plugin();
    }
    return outcome;
}

bool backend_compute(const backend *b, const tolcal_problem *problem)
{
    return compute_in_turn(b, problem, false) == CALL_DONE;
}

call_outcome backend_try(const backend *b, const tolcal_problem *problem)
{
    return compute_in_turn(b, problem, true);
}
