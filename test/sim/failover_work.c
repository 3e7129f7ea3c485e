/* The clients of a replicated store, and what they were promised.
 *
 * Each record has its number as its timestamp. Once a record is acknowledged or read, on any
 * replica, every later leader must have it at the same offset. */
#include "sim/failover.h"

#include "base/bytes.h"
#include "base/checksum.h"
#include "support/shortage.h"
#include "support/store.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_RECORDS 4000
#define MAX_VALUE 90000
#define KEYS 6
#define PATIENCE_MS 60

enum place {
    PLAIN_0, /* these two are trimmed */
    PLAIN_1,
    KEYED, /* compacted */
    JOBS,
    PLACES
};

static const char *const topics[PLACES] = {"plain", "plain", "keyed", "jobs"};

struct record {
    enum place place;
    uint32_t size;
    bool is_tombstone;
    bool is_named;      /* its producer has the name */
    bool is_refused;    /* or aborted, so it must never show */
    bool is_promised;   /* acknowledged or read */
    bool is_done;       /* its job was acknowledged */
    int64_t offset;     /* or -1 while that is unknown */
    size_t transaction; /* the number of its transaction's first record, or 0 */
    uint64_t audit;     /* the last that found it */
};

/* The handles on one node. */
struct handles {
    struct libmq_producer *producer;
    struct libmq_producer *named;
    struct libmq_worker *worker;
    struct libmq_consumer *reader;
    bool has_topics;
};

struct clients {
    struct cluster *cluster;
    struct failover_result *result;
    struct handles handles[CLUSTER_NODES];
    struct record records[MAX_RECORDS];
    size_t count; /* the numbers start at 1 */
    uint64_t audits;
    bool has_topics;
    int64_t trim_asked[PLACES];
    int64_t trim_done[PLACES];
    long commit_asked;
    long commit_done;
    long note_asked; /* each change of the topic "spare" has the next number */
    long note_done;
    uint8_t value[MAX_VALUE];
};

struct clients *clients_new(struct cluster *cluster, struct failover_result *result)
{
    struct clients *clients = test_realloc(NULL, sizeof *clients);
    memset(clients, 0, sizeof *clients);
    clients->cluster = cluster;
    clients->result = result;
    clients->count = 1;
    return clients;
}

void clients_free(struct clients *clients)
{
    free(clients);
}

static uint64_t below(struct clients *clients, uint64_t bound)
{
    return random_below(&clients->cluster->random, bound);
}

static struct handles *handles_of(struct clients *clients, const struct node *node)
{
    return &clients->handles[node - clients->cluster->nodes];
}

static int32_t partition_at(enum place place)
{
    return place == PLAIN_1;
}

/* Records may still be on their way, so the node takes turns with the others meanwhile. */
void clients_leave(struct clients *clients, struct node *node)
{
    struct handles *handles = handles_of(clients, node);
    const bool is_abrupt = node->store && below(clients, 2) == 0;
    if (is_abrupt)
        node_close(node);
    node_enter(node);
    libmq_consumer_close(handles->reader, NULL);
    libmq_worker_close(handles->worker, NULL);
    libmq_producer_close(handles->named, NULL);
    libmq_producer_close(handles->producer, NULL);
    node_leave(node);
    *handles = (struct handles){0};
}

bool clients_are_waiting(struct clients *clients, const struct node *node)
{
    struct libmq_producer *producer = handles_of(clients, node)->producer;
    int rc = 0;
    /* A flush that reports failed records does not say whether others are on their way. */
    for (int i = 0; producer && i < 2; i++)
        rc = libmq_flush(producer, 0, ERR);
    return rc == LIBMQ_ETIMEDOUT;
}

/* ---- Reading ---- */

static void promise(struct clients *clients, size_t number, int64_t offset)
{
    struct record *record = &clients->records[number];
    if (record->is_refused)
        violate(clients->result, "record %zu was refused or aborted, and yet is stored", number);
    if (record->offset >= 0 && offset >= 0 && record->offset != offset)
        violate(clients->result, "record %zu has moved from offset %" PRId64 " to %" PRId64, number,
                record->offset, offset);
    record->is_promised = true;
    record->offset = LMQ_MAX(record->offset, offset);
}

/* Returns the record's number. */
static size_t check_message(struct clients *clients, const struct libmq_message *message)
{
    const size_t number = (size_t)message->timestamp;
    REQUIRE(number > 0 && number < clients->count);
    const struct record *record = &clients->records[number];
    REQUIRE(strcmp(message->topic, topics[record->place]) == 0 &&
            message->partition == partition_at(record->place));
    REQUIRE(record->is_tombstone
                ? !message->value.data
                : message->value.size == record->size && number_of(message->value) == number);
    promise(clients, number, message->offset);
    for (size_t i = record->transaction;
         i > 0 && i < clients->count && clients->records[i].transaction == record->transaction; i++)
        promise(clients, i, -1);
    return number;
}

static int open_reader(struct node *node, enum place place, struct libmq_consumer **reader)
{
    const int rc = libmq_consumer_open(node->store, NULL, reader, ERR);
    return rc != 0 ? rc : libmq_assign(*reader, topics[place], partition_at(place), ERR);
}

/* A reader lasts over many steps, so it is often open while its follower catches up. */
void clients_read(struct clients *clients, struct node *node)
{
    struct libmq_consumer **reader = &handles_of(clients, node)->reader;
    const struct libmq_message *message;
    if (node_info(node).role == LIBMQ_STANDALONE)
        return;
    node_enter(node);
    int rc = *reader ? 0 : open_reader(node, (enum place)below(clients, PLACES), reader);
    for (uint64_t left = below(clients, 100); rc == 0 && left > 0; left--)
        if ((rc = libmq_poll(*reader, 0, &message, ERR)) == 0)
            check_message(clients, message);
    if (rc == LIBMQ_ECORRUPT)
        violate(clients->result, "a reader met damage: %s", test_error.message);
    if (rc == LIBMQ_ENOTOPIC || rc == LIBMQ_EINVAL || below(clients, 10) == 0) {
        libmq_consumer_close(*reader, NULL);
        *reader = NULL;
    }
    node_leave(node);
}

/* ---- Audits ---- */

/* Reads one partition, and marks its records as found. Returns false if a fault got in the way. */
static bool find_records(struct clients *clients, struct node *node, enum place place)
{
    struct libmq_consumer *reader = NULL;
    const struct libmq_message *message;
    int64_t last = -1;
    int rc = open_reader(node, place, &reader);
    while (rc == 0 && (rc = libmq_poll(reader, 0, &message, ERR)) == 0) {
        struct record *record = &clients->records[check_message(clients, message)];
        REQUIRE(message->offset > last && record->audit != clients->audits);
        last = message->offset;
        record->audit = clients->audits;
        if (last < clients->trim_done[place])
            violate(clients->result, "offset %" PRId64 " of place %d was trimmed, and is back",
                    last, place);
    }
    if (rc == LIBMQ_ECORRUPT || rc == LIBMQ_ENOTOPIC)
        violate(clients->result, "an audit failed: %s", test_error.message);
    libmq_consumer_close(reader, NULL);
    return rc == LIBMQ_ETIMEDOUT;
}

/* Whether compaction may have removed the record: its key has a later one, or it is a tombstone. */
static bool may_be_compacted(const struct clients *clients, size_t number)
{
    const struct record *record = &clients->records[number];
    for (size_t i = number % KEYS; i < clients->count; i += KEYS) {
        const struct record *other = &clients->records[i];
        if (i > 0 && other->place == KEYED && !other->is_refused &&
            (other->is_tombstone
                 ? other->offset < 0 || other->offset >= record->offset
                 : other->audit == clients->audits && other->offset > record->offset))
            return true;
    }
    return false;
}

/* A value must not outlast the tombstone that follows it. */
static bool is_revived(const struct clients *clients, size_t number)
{
    const struct record *record = &clients->records[number];
    for (size_t i = number % KEYS; i < clients->count; i += KEYS) {
        const struct record *other = &clients->records[i];
        if (i > 0 && other->place == KEYED && other->offset > record->offset &&
            other->audit == clients->audits)
            return false;
    }
    for (size_t i = number % KEYS; i < clients->count; i += KEYS)
        if (i > 0 && clients->records[i].place == KEYED &&
            clients->records[i].offset > record->offset)
            return true;
    return false;
}

static void check_found(struct clients *clients, size_t number)
{
    const struct record *record = &clients->records[number];
    const bool is_found = record->audit == clients->audits;
    if (is_found && record->place == KEYED && !record->is_tombstone && is_revived(clients, number))
        violate(clients->result, "record %zu has outlasted a later one of its key", number);
    if (is_found || !record->is_promised ||
        record->offset < clients->trim_asked[record->place] -
                             (record->offset < 0 && clients->trim_asked[record->place] == 0) ||
        (record->place == KEYED && may_be_compacted(clients, number)))
        return;
    violate(clients->result, "record %zu, at offset %" PRId64 " of place %d, is lost", number,
            record->offset, record->place);
}

/* Returns the number in the group's commit, or -1 after a fault. */
static long read_commit(struct node *node)
{
    struct libmq_position *position;
    const int rc = libmq_group_committed(node->store, "g", "jobs", 0, &position, ERR);
    const long number = rc != 0 ? rc == LIBMQ_ENOGROUP ? 0 : -1
                                : strtol(position->metadata ? position->metadata : "", NULL, 10);
    libmq_free(rc == 0 ? position : NULL);
    return number;
}

/* The topic is there with an odd number, and gone with an even one. This gives 0 for gone. */
static long read_note(struct node *node)
{
    struct libmq_topic_info *list;
    long number = 0;
    OK(libmq_topic_list(node->store, &list, ERR));
    for (const struct libmq_topic_info *topic = list; topic; topic = topic->next)
        if (strcmp(topic->name, "spare") == 0)
            number = strtol(topic->options->notes, NULL, 10);
    libmq_free(list);
    return number;
}

void clients_audit(struct clients *clients, struct node *leader)
{
    bool is_whole = clients->has_topics;
    clients->audits++;
    node_enter(leader);
    for (enum place place = 0; is_whole && place < PLACES; place++)
        is_whole = find_records(clients, leader, place);
    const long commit = is_whole ? read_commit(leader) : -1;
    const long note = read_note(leader);
    node_leave(leader);
    for (size_t number = 1; is_whole && number < clients->count; number++)
        check_found(clients, number);
    if (commit >= 0 && commit < clients->commit_done)
        violate(clients->result, "commit %ld is lost, and %ld is back", clients->commit_done,
                commit);
    if (note > 0 ? note < clients->note_done
                 : clients->note_done == clients->note_asked && clients->note_done % 2)
        violate(clients->result, "change %ld of a topic is lost", clients->note_done);
}

static uint64_t mix(uint64_t digest, int64_t value)
{
    return lmq_xxh3(&value, sizeof value, digest);
}

/* Each replica compacts for itself, so only the latest value of each key counts. A trim that
 * failed may have taken effect on its own leader alone. */
static uint64_t digest_records(const struct clients *clients)
{
    uint64_t digest = 0;
    size_t latest[KEYS] = {0};
    for (size_t number = 1; number < clients->count; number++) {
        const struct record *record = &clients->records[number];
        size_t *last = &latest[number % KEYS];
        if (record->audit != clients->audits || record->offset < clients->trim_asked[record->place])
            continue;
        if (record->place != KEYED)
            digest = mix(digest, (int64_t)number);
        else if (*last == 0 || clients->records[*last].offset < record->offset)
            *last = number;
    }
    for (size_t key = 0; key < KEYS; key++)
        digest = mix(digest, clients->records[latest[key]].is_tombstone ? 0 : (int64_t)latest[key]);
    return digest;
}

/* The count of a named producer's records outlasts the records themselves. */
static void print_counts(struct clients *clients, struct node *node, FILE *out)
{
    struct libmq_producer *producer;
    OK(libmq_producer_open(node->store, PRODUCER_OPTIONS(.name = "p"), &producer, ERR));
    for (enum place place = 0; place < PLACES; place++) {
        int64_t stored;
        int64_t least = 0;
        int64_t most = 0;
        OK(libmq_producer_stored(producer, topics[place], partition_at(place), &stored, ERR));
        for (const struct record *r = clients->records + 1; r < clients->records + clients->count;
             r++) {
            least += r->is_named && r->place == place && r->is_promised;
            most += r->is_named && r->place == place && !r->is_refused;
        }
        if (stored < least || stored > most)
            violate(clients->result,
                    "the producer has %" PRId64 " records in place %d, not %" PRId64 "-%" PRId64,
                    stored, place, least, most);
        fprintf(out, ", %" PRId64 " of %" PRId64, stored,
                end_offset(node->store, topics[place], partition_at(place)));
    }
    fprintf(out, ", epoch %d", libmq_producer_epoch(producer));
    OK(libmq_producer_close(producer, ERR));
}

static size_t check_job(struct clients *clients, const struct libmq_job *job)
{
    const size_t number = check_message(clients, job->message);
    if (clients->records[number].is_done)
        violate(clients->result, "job %zu was acknowledged, and runs again", number);
    return number;
}

/* Every job is still to do, or is counted as done. */
static uint64_t digest_jobs(struct clients *clients, struct node *node)
{
    uint64_t digest = 0;
    struct libmq_worker *worker;
    struct libmq_queue_info *queue;
    const struct libmq_job *job;
    int64_t stored = 0;
    OK(libmq_worker_open(node->store, "q", NULL, &worker, ERR));
    while (libmq_claim(worker, 100000, &job, ERR) == 0) {
        digest += mix(0, (int64_t)check_job(clients, job));
        OK(libmq_job_ack(worker, job, ERR));
    }
    OK(libmq_worker_close(worker, ERR));
    for (size_t number = 1; number < clients->count; number++)
        stored += clients->records[number].place == JOBS &&
                  clients->records[number].audit == clients->audits;
    OK(libmq_queue_describe(node->store, "q", &queue, ERR));
    if (queue->completed != stored)
        violate(clients->result, "%" PRId64 " jobs were done, of %" PRId64, queue->completed,
                stored);
    libmq_free(queue);
    return digest;
}

void clients_summarise(struct clients *clients, struct node *node, FILE *out)
{
    if (!clients->has_topics)
        return;
    clients_audit(clients, node);
    fprintf(out, "records %" PRIx64 ", commit %ld, topic %ld", digest_records(clients),
            read_commit(node), read_note(node));
    print_counts(clients, node, out);
    fprintf(out, ", jobs %" PRIx64, digest_jobs(clients, node));
}

/* ---- Writing ---- */

static bool make_topics(struct clients *clients, struct libmq_store *store)
{
    const enum libmq_durability durability =
        clients->cluster->count == 5 ? LIBMQ_BUFFERED : LIBMQ_DURABLE;
    return libmq_topic_ensure(
               store, "plain",
               TOPIC_OPTIONS(.partitions = 2, .segment_bytes = 100000, .durability = durability),
               ERR) == 0 &&
           libmq_topic_ensure(store, "keyed",
                              TOPIC_OPTIONS(.segment_bytes = 4096, .cleanup = LIBMQ_CLEANUP_COMPACT,
                                            .delete_retention_ms = 20),
                              ERR) == 0 &&
           libmq_topic_ensure(store, "jobs", NULL, ERR) == 0 &&
           libmq_queue_ensure(store, "q", "jobs", QUEUE_OPTIONS(.max_attempts = 1000), ERR) == 0;
}

/* Returns the record's number. */
static size_t produce(struct clients *clients, struct libmq_producer *producer, size_t transaction)
{
    const size_t number = clients->count++;
    const enum place place = (enum place)below(clients, PLACES);
    const uint8_t key = (uint8_t)(number % KEYS);
    struct record *record = &clients->records[number];
    *record = (struct record){
        .place = place,
        .size = (uint32_t)(8 + below(clients, place == JOBS        ? 50
                                              : below(clients, 25) ? 1500
                                                                   : MAX_VALUE - 8)),
        .is_tombstone = place == KEYED && below(clients, 5) == 0,
        .is_named = transaction > 0,
        .offset = -1,
        .transaction = transaction};
    numbered_value(number, clients->value, record->size);
    const struct libmq_record sent = {.key = {&key, 1},
                                      .value = {record->is_tombstone ? NULL : clients->value,
                                                record->is_tombstone ? 0 : record->size},
                                      .timestamp = (int64_t)number,
                                      .options = RECORD_OPTIONS(.token = number)};
    if (libmq_produce(producer, topics[place], partition_at(place), &sent, ERR) != 0) {
        record->is_refused = true;
        record->transaction = 0;
    }
    return number;
}

/* A process that has died takes a write for failed that may have reached the disk. */
static bool is_refusal(const struct node *node, int status, int code)
{
    return status == code && node_is_up(node);
}

/* Some records are left on their way, for whatever happens next. */
static void send_records(struct clients *clients, struct node *node, struct handles *handles)
{
    const struct libmq_ack *ack;
    if (!handles->producer &&
        libmq_producer_open(node->store, PRODUCER_OPTIONS(.acks = true, .timeout_ms = PATIENCE_MS),
                            &handles->producer, ERR) != 0)
        return;
    for (uint64_t left = 1 + below(clients, 6); left > 0; left--)
        produce(clients, handles->producer, 0);
    libmq_flush(handles->producer, below(clients, 3) ? PATIENCE_MS : 0, ERR);
    while (libmq_poll_ack(handles->producer, 0, &ack, ERR) == 0) {
        struct record *record = &clients->records[ack->token];
        if (ack->status == 0)
            promise(clients, ack->token, ack->offset);
        else if ((record->is_refused = is_refusal(node, ack->status, LIBMQ_ENOTWRITTEN)) &&
                 record->is_promised)
            violate(clients->result, "record %" PRIu64 " was read, and then refused", ack->token);
        clients->result->acknowledged += ack->status == 0;
    }
}

static void transact(struct clients *clients, struct node *node, struct handles *handles)
{
    const size_t first = clients->count;
    int rc = handles->named
                 ? 0
                 : libmq_producer_open(node->store,
                                       PRODUCER_OPTIONS(.name = "p", .timeout_ms = PATIENCE_MS),
                                       &handles->named, ERR);
    if (rc == 0)
        rc = libmq_transaction_begin(handles->named, NULL, ERR);
    bool commits = rc == 0 && below(clients, 4) != 0;
    for (uint64_t left = 1 + below(clients, 4); rc == 0 && left > 0; left--) {
        commits &= !clients->records[produce(clients, handles->named, first)].is_refused;
        if (below(clients, 3) == 0)
            libmq_flush(handles->named, PATIENCE_MS, ERR);
    }
    if (rc == 0)
        rc = commits ? libmq_transaction_commit(handles->named, ERR)
                     : libmq_transaction_abort(handles->named, ERR);
    for (size_t number = first; number < clients->count; number++) {
        if (commits && rc == 0)
            promise(clients, number, -1);
        clients->records[number].is_refused |= !commits || is_refusal(node, rc, LIBMQ_EABORTED);
    }
    if (rc != 0) {
        libmq_producer_close(handles->named, NULL);
        handles->named = NULL;
    }
}

static void work(struct clients *clients, struct node *node, struct handles *handles)
{
    const struct libmq_job *job;
    if ((!handles->worker &&
         libmq_worker_open(node->store, "q", NULL, &handles->worker, ERR) != 0) ||
        libmq_claim(handles->worker, 0, &job, ERR) != 0)
        return;
    const size_t number = check_job(clients, job);
    if (below(clients, 8) != 0 && libmq_job_ack(handles->worker, job, ERR) == 0) {
        clients->records[number].is_done = true;
        clients->result->jobs_done++;
    }
}

static void commit(struct clients *clients, struct node *node)
{
    char text[24];
    snprintf(text, sizeof text, "%ld", ++clients->commit_asked);
    if (libmq_group_commit(node->store, "g", &(struct libmq_offset){"jobs", 0, 0, text}, 1, ERR) ==
        0)
        clients->commit_done = clients->commit_asked;
}

static void trim(struct clients *clients, struct node *node)
{
    const enum place place = (enum place)below(clients, 2);
    struct libmq_partition_info *info;
    if (libmq_partition_describe(node->store, "plain", partition_at(place), &info, ERR) != 0)
        return;
    const int64_t offset = (int64_t)below(clients, (uint64_t)info->stable_offset + 1);
    libmq_free(info);
    clients->trim_asked[place] = LMQ_MAX(clients->trim_asked[place], offset);
    if (libmq_trim(node->store, "plain", partition_at(place), offset, ERR) == 0)
        clients->trim_done[place] = LMQ_MAX(clients->trim_done[place], offset);
}

static void change_topic(struct clients *clients, struct node *node)
{
    const bool exists = read_note(node) > 0;
    const bool deletes = exists && below(clients, 2) == 0;
    char text[24];
    clients->note_asked += 1 + ((clients->note_asked % 2 == 0) == deletes);
    snprintf(text, sizeof text, "%ld", clients->note_asked);
    const struct libmq_topic_options options = {.size = sizeof options, .notes = text};
    const int rc = deletes  ? libmq_topic_delete(node->store, "spare", ERR)
                   : exists ? libmq_topic_alter(node->store, "spare", &options, ERR)
                            : libmq_topic_create(node->store, "spare", &options, ERR);
    if (rc == 0)
        clients->note_done = clients->note_asked;
    struct libmq_producer *producer = NULL;
    if (rc == 0 && !deletes && libmq_producer_open(node->store, NULL, &producer, ERR) == 0)
        libmq_produce(producer, "spare", 0, &(struct libmq_record){.value = bytes_of(text)}, ERR);
    libmq_producer_close(producer, NULL);
}

void clients_write(struct clients *clients, struct node *leader)
{
    struct handles *handles = handles_of(clients, leader);
    const uint64_t choice = below(clients, 40);
    node_enter(leader);
    if (!handles->has_topics)
        clients->has_topics |= handles->has_topics = make_topics(clients, leader->store);
    else if (choice < 16)
        send_records(clients, leader, handles);
    else if (choice < 22)
        transact(clients, leader, handles);
    else if (choice < 31)
        work(clients, leader, handles);
    else if (choice < 35)
        commit(clients, leader);
    else if (choice < 37)
        trim(clients, leader);
    else if (choice < 38)
        libmq_clean(leader->store, NULL, ERR);
    else
        change_topic(clients, leader);
    node_leave(leader);
    REQUIRE(clients->count < MAX_RECORDS - 10);
}
