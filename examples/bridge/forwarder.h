/* Forwards topics from a store to a Kafka cluster, or back, at least once and in order.
 *
 * A store has one writing process, so a host that has it open takes this folder, less main.c, and
 * calls forwarder_run() on a thread of its own. mqbridge(1) says what is kept, and when. */
#ifndef BRIDGE_FORWARDER_H
#define BRIDGE_FORWARDER_H

#include <libmq.h>

struct forwarder;

/* Called on any thread, with a line that holds no secret. */
typedef void forwarder_log_fn(void *context, const char *message);

/* What it points to must last as long as the forwarder. */
struct forwarder_options {
    bool is_inbound;      /* from Kafka to the store */
    bool stops_at_end;    /* once it has caught up */
    const char *brokers;  /* HOST:PORT, with commas between */
    const char *settings; /* a file of librdkafka's, or NULL */
    const char *group;    /* under which the side that is read keeps its place */
    const char *const *topics;
    size_t topic_count;
    forwarder_log_fn *log;
    void *context;
    bool resumes; /* from the group's commits, even if the destination lacks earlier records */
};

/* Gives NULL, having logged why. It does not wait for the cluster. */
struct forwarder *forwarder_open(const struct forwarder_options *options);

/* Runs, through any outage, until it is stopped or meets a record that the other side refuses.
 * Returns false, having logged why, if it left out any record: one that was refused, one that was
 * deleted too soon, or with `stops_at_end` one that a stop kept it from. Call it once. */
bool forwarder_run(struct forwarder *forwarder, struct libmq_store *store);

/* Any thread may call this, and so may a signal handler. */
void forwarder_stop(struct forwarder *forwarder);

void forwarder_close(struct forwarder *forwarder);

#endif
