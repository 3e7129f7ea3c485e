/* Request and reply, with a correlation id.
 *
 *   request STORE WORD...
 *
 * Each word is asked by a client thread of its own, and a server answers it in capitals. A request
 * carries an id; the reply has that as its routing key, and each client reads only its own. */
#include <ctype.h>
#include <libmq.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <unistd.h>

#define MAX_CLIENTS 64
#define PATIENCE_MS 30000

struct client {
    struct libmq_store *store;
    const char *word;
    pthread_t thread;
};

static void check(int rc, const struct libmq_error *err)
{
    if (rc != 0) {
        fprintf(stderr, "request: %s\n", err->message);
        exit(EXIT_FAILURE);
    }
}

static void *ask(void *argument)
{
    const struct client *client = argument;
    unsigned long long number;
    char id[17];
    if (getentropy(&number, sizeof number) != 0)
        exit(EXIT_FAILURE);
    snprintf(id, sizeof id, "%016llx", number);

    const struct libmq_consumer_options mine = {.size = sizeof mine,
                                                .start_at_end = true,
                                                .bindings = (const char *[]){id},
                                                .binding_count = 1};
    /* Nobody wants the answer once the client has given up. */
    const struct libmq_record_options terms = {
        .size = sizeof terms, .id = id, .ttl_ms = PATIENCE_MS};
    const struct libmq_record request = {.value = {client->word, strlen(client->word)},
                                         .options = &terms};
    struct libmq_consumer *consumer;
    struct libmq_producer *producer;
    const struct libmq_message *reply;
    struct libmq_error err;
    check(libmq_consumer_open(client->store, &mine, &consumer, &err), &err);
    check(libmq_subscribe(consumer, "replies", &err), &err);
    check(libmq_producer_open(client->store, NULL, &producer, &err), &err);
    check(libmq_produce(producer, "requests", LIBMQ_ANY_PARTITION, &request, &err), &err);
    check(libmq_producer_close(producer, &err), &err);
    check(libmq_poll(consumer, PATIENCE_MS, &reply, &err), &err);
    printf("%s: %.*s\n", client->word, (int)reply->value.size, (const char *)reply->value.data);
    check(libmq_consumer_close(consumer, &err), &err);
    return NULL;
}

/* The reply and the ack are one transaction, so a request is answered exactly once. */
static void answer(struct libmq_producer *producer, struct libmq_worker *worker,
                   const struct libmq_job *job)
{
    const struct libmq_bytes word = job->message->value;
    char *text = malloc(word.size + 1);
    if (!text)
        abort();
    const struct libmq_record reply = {.key = job->id, .value = {text, word.size}};
    struct libmq_error err;
    for (size_t i = 0; i < reply.value.size; i++)
        text[i] = (char)toupper(((const unsigned char *)word.data)[i]);
    check(libmq_transaction_begin(producer, NULL, &err), &err);
    check(libmq_produce(producer, "replies", LIBMQ_ANY_PARTITION, &reply, &err), &err);
    check(libmq_transaction_add_job(producer, worker, job, &err), &err);
    check(libmq_transaction_commit(producer, &err), &err);
    free(text);
}

struct server {
    struct libmq_producer *producer;
    struct libmq_worker *worker;
};

static void *serve(void *argument)
{
    const struct server *server = argument;
    const struct libmq_job *job;
    struct libmq_error err;
    int rc;
    while ((rc = libmq_claim(server->worker, LIBMQ_FOREVER, &job, &err)) == 0)
        answer(server->producer, server->worker, job);
    check(rc == LIBMQ_EWOKEN ? 0 : rc, &err);
    return NULL;
}

int main(int argc, char **argv)
{
    const struct libmq_topic_options brief = {.size = sizeof brief, .retention_ms = PATIENCE_MS};
    struct client clients[MAX_CLIENTS];
    struct libmq_store *store;
    struct libmq_error err;
    struct server server;
    pthread_t thread;
    if (argc < 3 || argc > 2 + MAX_CLIENTS) {
        fputs("usage: request STORE WORD...\n", stderr);
        return 2;
    }
    check(libmq_open(argv[1], NULL, &store, &err), &err);
    check(libmq_topic_ensure(store, "requests", &brief, &err), &err);
    check(libmq_topic_ensure(store, "replies", &brief, &err), &err);
    check(libmq_queue_ensure(store, "server", "requests", NULL, &err), &err);
    check(libmq_producer_open(store, NULL, &server.producer, &err), &err);
    check(libmq_worker_open(store, "server", NULL, &server.worker, &err), &err);
    if (pthread_create(&thread, NULL, serve, &server) != 0)
        return EXIT_FAILURE;

    for (int i = 0; i < argc - 2; i++) {
        clients[i] = (struct client){.store = store, .word = argv[i + 2]};
        if (pthread_create(&clients[i].thread, NULL, ask, &clients[i]) != 0)
            exit(EXIT_FAILURE);
    }
    for (int i = 0; i < argc - 2; i++)
        pthread_join(clients[i].thread, NULL);

    check(libmq_worker_wakeup(server.worker, &err), &err);
    pthread_join(thread, NULL);
    check(libmq_worker_close(server.worker, &err), &err);
    check(libmq_producer_close(server.producer, &err), &err);
    check(libmq_close(store, &err), &err);
    return EXIT_SUCCESS;
}
