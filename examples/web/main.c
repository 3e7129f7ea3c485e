/* mqctl-web, which `mqctl web` runs: a live view of a store in a browser. See web.h. */
#include "../mqctl/commands/web.h"
#include "../mqctl/moment.h"
#include "guard.h"
#include "listener.h"
#include "server.h"

#include <errno.h>
#include <locale.h>
#include <signal.h>
#include <string.h>
#include <sys/param.h>

/* A sample that takes long is followed by a longer pause, which keeps the host's share of the work
 * near 1% however large the store is. */
#define MIN_PAUSE_MS 1700
#define MAX_PAUSE_MS 15000
#define PAUSE_FOR_EACH_MS 50

static void sample_until_stopped(struct web *web, const sigset_t *stops)
{
    for (int64_t pause_ms = MIN_PAUSE_MS;
         sigtimedwait(stops, NULL, &(struct timespec){pause_ms / 1000, pause_ms % 1000 * 1000000}) <
         0;) {
        const int64_t began_ms = clock_ms(CLOCK_MONOTONIC);
        web_sample(web);
        pause_ms = PAUSE_FOR_EACH_MS * (clock_ms(CLOCK_MONOTONIC) - began_ms);
        pause_ms = MIN(MAX(pause_ms, MIN_PAUSE_MS), MAX_PAUSE_MS);
    }
}

static enum status serve(struct web *web, const struct arguments *arguments)
{
    struct listener listener;
    sigset_t stops;
    sigemptyset(&stops);
    sigaddset(&stops, SIGINT);
    sigaddset(&stops, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &stops, NULL);

    enum status status =
        listener_open(flag_text(arguments, WEB_LISTEN), web->allows_remote, &listener);
    if (status != STATUS_OK)
        return status;
    web_sample(web);
    if (!web->snapshot)
        return FAIL("out of memory");
    if ((status = check(web->snapshot->error.code, &web->snapshot->error)) != STATUS_OK ||
        (status = guard_choose_token(flag_text(arguments, WEB_TOKEN_FILE), web->token)) !=
            STATUS_OK)
        return status;
    struct MHD_Daemon *daemon = server_start(web, listener.fd);
    if (!daemon)
        return FAIL("cannot start the web server");
    if (printf("http://%s/%s/\n", listener.authority, web->token) < 0 || fflush(stdout) != 0)
        status = FAIL("cannot write to standard output: %s", strerror(errno));
    else
        sample_until_stopped(web, &stops);
    MHD_stop_daemon(daemon);
    return status;
}

int main(int argc, char **argv)
{
    static struct web web = {.change_lock = PTHREAD_MUTEX_INITIALIZER,
                             .sample_lock = PTHREAD_MUTEX_INITIALIZER,
                             .lock = PTHREAD_MUTEX_INITIALIZER};
    struct arguments arguments;
    setlocale(LC_CTYPE, "C.UTF-8");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    enum status status = arguments_parse(&arguments, &web_command, argc, argv);
    if (status == STATUS_OK && arguments.wants_help) {
        puts("Run this as mqctl web. See mqctl web --help, and mqctl-web(1).");
    } else if (status == STATUS_OK) {
        web.is_read_only = flag_text(&arguments, WEB_READ_ONLY);
        web.allows_remote = flag_text(&arguments, WEB_ALLOW_REMOTE);
        handles_init(&web.handles, arguments.operands[0]);
        status = serve(&web, &arguments);
        handles_close(&web.handles);
        history_free(&web.history);
        snapshot_drop(web.snapshot);
    }
    arguments_free(&arguments);
    return (int)status;
}
