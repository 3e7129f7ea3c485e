/* Keeps a copy of a store on another machine, through any command that carries bytes both ways.
 *
 *   standby lead store ssh spare standby follow copy
 *   mqctl create store orders && echo tea | mqctl produce store orders
 *
 * The leader never waits for the standby, so its last records may be missing there. If the
 * leader is lost, make sure that it stays down. Then promote the copy, and use it as any store:
 *
 *   mqctl replica copy --detach
 */
#include <errno.h>
#include <libmq.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

static int fail(struct libmq_error *err, const char *what, int number)
{
    snprintf(err->message, sizeof err->message, "%s: %s", what, strerror(number));
    return -1;
}

static int write_all(int fd, const void *data, size_t size, struct libmq_error *err)
{
    for (size_t done = 0; done < size;) {
        const ssize_t written = write(fd, (const char *)data + done, size - done);
        if (written < 0)
            return fail(err, "cannot write to the connection", errno);
        done += (size_t)written;
    }
    return 0;
}

/* ---- The standby: its standard input and output are the connection ---- */

static int follow(struct libmq_store *store, struct libmq_error *err)
{
    static char bytes[1 << 20];
    struct libmq_follower *follower;
    struct libmq_bytes reply;
    ssize_t size = 0; /* the follower speaks first, so its first call has no bytes */

    int rc = libmq_replica_follow(store, 0, &follower, err);
    while (rc == 0 &&
           (rc = libmq_follower_apply(follower, bytes, (size_t)size, &reply, err)) == 0 &&
           (rc = write_all(STDOUT_FILENO, reply.data, reply.size, err)) == 0 &&
           (size = read(STDIN_FILENO, bytes, sizeof bytes)) > 0)
        continue;
    if (size < 0)
        rc = fail(err, "cannot read from the connection", errno);
    libmq_follower_close(follower);
    return rc;
}

/* ---- The leader ---- */

struct connection {
    struct libmq_stream *stream;
    int socket;
    _Atomic bool has_ended;
};

static void *take_replies(void *argument)
{
    struct connection *connection = argument;
    char bytes[4096];
    ssize_t size;
    while ((size = read(connection->socket, bytes, sizeof bytes)) > 0 &&
           libmq_stream_confirm(connection->stream, bytes, (size_t)size, NULL) == 0)
        continue;
    connection->has_ended = true;
    return NULL;
}

static int send_piece(int socket, const struct libmq_piece *piece, struct libmq_error *err)
{
    const int rc = write_all(socket, piece->data, piece->size, err);
    off_t position = piece->position;
    for (uint64_t left = piece->fd >= 0 ? piece->file_bytes : 0; rc == 0 && left > 0;) {
        const ssize_t sent = sendfile(socket, piece->fd, &position, left);
        if (sent <= 0)
            return fail(err, "cannot send from a segment", sent < 0 ? errno : ENODATA);
        left -= (uint64_t)sent;
    }
    return rc;
}

/* Runs until the connection fails, and says why in `err`. */
static void replicate(struct libmq_store *store, int socket, struct libmq_error *err)
{
    struct connection connection = {.socket = socket};
    const struct libmq_piece *piece;
    pthread_t replies;
    if (libmq_replica_stream(store, NULL, &connection.stream, err) != 0)
        return;
    int rc = pthread_create(&replies, NULL, take_replies, &connection);
    if (rc == 0) {
        do {
            if ((rc = libmq_stream_next(connection.stream, 1000, &piece, err)) == 0)
                rc = send_piece(socket, piece, err);
            else if (rc == LIBMQ_ETIMEDOUT && connection.has_ended)
                rc = fail(err, "the standby has gone", ECONNRESET);
        } while (rc == 0 || rc == LIBMQ_ETIMEDOUT);
        shutdown(socket, SHUT_RDWR);
        pthread_join(replies, NULL);
    } else {
        fail(err, "cannot start a thread", rc);
    }
    libmq_stream_close(connection.stream);
}

/* Starts the command with a socket as its standard input and output, and feeds it. */
static int run_standby(struct libmq_store *store, char *const *command, struct libmq_error *err)
{
    posix_spawn_file_actions_t actions;
    int ends[2];
    pid_t child;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return fail(err, "cannot make a socket", errno);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    const int number = posix_spawnp(&child, command[0], &actions, NULL, command, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    if (number == 0)
        replicate(store, ends[0], err);
    close(ends[0]);
    if (number != 0)
        return fail(err, command[0], number);
    waitpid(child, NULL, 0);
    return 0;
}

static int lead(struct libmq_store *store, char *const *command, struct libmq_error *err)
{
    struct libmq_replica_info *info;
    int rc = libmq_replica_describe(store, &info, err);
    if (rc != 0)
        return rc;

    /* With nobody else in the in-sync set, a commit waits for this disk alone. */
    const struct libmq_lead_options options = {
        .size = sizeof options, .epoch = info->epoch + 1, .min_in_sync = 1};
    libmq_free(info);
    if ((rc = libmq_replica_lead(store, &options, LIBMQ_FOREVER, err)) != 0)
        return rc;
    puts("ready"); /* a real program would now start its producers and consumers */
    fflush(stdout);
    while ((rc = run_standby(store, command, err)) == 0) {
        fprintf(stderr, "standby: %s; trying again\n", err->message);
        sleep(1);
    }
    return rc;
}

int main(int argc, char **argv)
{
    const bool leads = argc > 3 && strcmp(argv[1], "lead") == 0;
    struct libmq_store *store;
    struct libmq_error err;
    if (!leads && (argc != 3 || strcmp(argv[1], "follow") != 0)) {
        fputs("usage: standby lead STORE COMMAND...\n       standby follow STORE\n", stderr);
        return 2;
    }
    signal(SIGPIPE, SIG_IGN);
    int rc = libmq_open(argv[2], NULL, &store, &err);
    if (rc == 0)
        rc = leads ? lead(store, argv + 3, &err) : follow(store, &err);
    if (rc == 0)
        rc = libmq_close(store, &err);
    else
        libmq_close(store, NULL);
    if (rc != 0)
        fprintf(stderr, "standby: %s\n", err.message);
    return rc != 0;
}
