/* Starting, feeding and stopping the Python process behind a framework back end. */
#include "backend/child.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "io/file.h"

#define CHANNEL 3 /* the child's descriptor for the socket */
#define KEPT_BYTES "33554432"
#define GRACE_SECONDS 5.0 /* for it to end by itself, once its socket has closed */

extern char **environ;

/* A checkout's build has the package beside the command. One on the user's own path comes first. */
static void offer_built_package(void)
{
    char *const folder = program_folder();
    char *const package = text_of("%s/python/tolcal", folder);
    const char *const given = getenv("PYTHONPATH");
    char *const path =
        given && *given ? text_of("%s:%s/python", given, folder) : text_of("%s/python", folder);
    if (file_exists(package))
        setenv("PYTHONPATH", path, 1);
    free(path);
    free(package);
    free(folder);
}

/* Returns an error number, or 0. */
static int spawn(const char *which, int device, int socket, child *c)
{
    char number[16];
    snprintf(number, sizeof number, "%d", device);
    const char *const arguments[] = {c->python, "-m", "tolcal._backend", which, number, NULL};
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, socket, CHANNEL);
    posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    const int error =
        posix_spawnp(&c->id, c->python, &actions, NULL, (char *const *)arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

bool start_child(const char *which, int device, child *c, char error[REPLY_TEXT_SIZE])
{
    const char *const named = getenv("PYTHON");
    int ends[2];
    *c = (child){.python = named && *named ? named : "python3"};
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends)) {
        snprintf(error, REPLY_TEXT_SIZE, "cannot make a socket: %s", strerror(errno));
        return false;
    }
    for (int i = 0; i < 2; i++)
        fcntl(ends[i], F_SETFD, FD_CLOEXEC);
#ifdef SO_NOSIGPIPE /* macOS may ignore MSG_NOSIGNAL */
    setsockopt(ends[0], SOL_SOCKET, SO_NOSIGPIPE, &(int){1}, sizeof(int));
#endif
    offer_built_package();
    setenv("PYTHONSAFEPATH", "1", 1); /* a torch.py in this folder is not PyTorch */
    /* By default glibc hands each request's arrays back to the system, and faults them in again. */
    setenv("MALLOC_MMAP_THRESHOLD_", KEPT_BYTES, 0);
    setenv("MALLOC_TRIM_THRESHOLD_", KEPT_BYTES, 0);
    c->replies = fdopen(ends[0], "rb");
    const int cause = c->replies ? spawn(which, device, ends[1], c) : errno;
    close(ends[1]);
    if (!cause)
        return true;
    snprintf(error, REPLY_TEXT_SIZE,
             "cannot run %.200s: %s; set PYTHON to a Python that has the tolcal package", c->python,
             strerror(cause));
    if (c->replies)
        fclose(c->replies);
    *c = (child){0};
    return false;
}

void send_to_child(const child *c, const void *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        const ssize_t sent =
            send(fileno(c->replies), (const char *)bytes + done, size - done, MSG_NOSIGNAL);
        if (sent < 0 && errno != EINTR)
            return;
        done += (size_t)max_i64(sent, 0);
    }
}

static bool ends_in_time(pid_t id, int *status)
{
    const double deadline = seconds_now() + GRACE_SECONDS;
    while (waitpid(id, status, WNOHANG) == 0) {
        if (seconds_now() > deadline)
            return false;
        nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    }
    return true;
}

const char *stop_child(child *c, char how[TOLCAL_MESSAGE_SIZE])
{
    int status = 0;
    fclose(c->replies);
    if (!ends_in_time(c->id, &status)) {
        kill(c->id, SIGKILL);
        waitpid(c->id, &status, 0);
        snprintf(how, TOLCAL_MESSAGE_SIZE, "stopped answering");
    } else if (WIFSIGNALED(status)) {
        snprintf(how, TOLCAL_MESSAGE_SIZE, "died of signal %d (%s)", WTERMSIG(status),
                 strsignal(WTERMSIG(status)));
    } else {
        snprintf(how, TOLCAL_MESSAGE_SIZE, "exited with status %d", WEXITSTATUS(status));
    }
    c->id = 0;
    c->replies = NULL;
    return how;
}
