/* A client's requests start in order, and are answered in order. Produce requests overlap, so that
 * they share syncs; any other runs alone. */
#ifndef BROKER_CONNECTION_H
#define BROKER_CONNECTION_H

#include "request.h"

struct connection {
    struct broker *broker;
    LIST_ENTRY(connection) link;
    TAILQ_ENTRY(connection) stir;
    bool is_stirred;
    int fd; /* -1 once it is closed; it is freed when its requests have ended */
    uint32_t watched;
    bool is_writable;
    bool has_ended;              /* the client sends no more */
    char host[INET6_ADDRSTRLEN]; /* these two are ours, as the client has reached them */
    int32_t port;
    char peer[INET6_ADDRSTRLEN];

    uint8_t prefix[4];
    size_t prefix_size;
    struct request *incoming;
    TAILQ_HEAD(requests, request) requests;
    size_t request_count;
    size_t buffered_bytes;
    struct timer watchdog;
    int64_t active_at;

    struct libmq_producer *producer; /* opened on first use, so that its failures are its own */
};

/* Takes over the socket. */
void connection_open(struct broker *broker, int fd);

/* `why` is NULL where that is not worth a line in the log. */
void connection_close(struct connection *connection, const char *why);

void connection_on_ready(struct connection *connection, uint32_t events);

/* Has it advanced at the end of this turn. Nothing is started, sent or freed before that, so a
 * handler may finish any request from anywhere. */
void connection_stir(struct connection *connection);
void connections_advance(struct broker *broker);

#endif
