#include "ledger.h"

#include <stdlib.h>
#include <string.h>

#define MAX_MARKS 4096

/* An advance that waits for the output to reach `bytes`. */
struct mark {
    uint64_t bytes;
    int64_t offset;
    int32_t partition;
};

struct account {
    int64_t offset;  /* for the next commit, or LIBMQ_OFFSET_NONE */
    int64_t reached; /* by the last advance */
    bool held;
};

struct ledger {
    struct libmq_consumer *consumer;
    struct output *output;
    char topic[LIBMQ_MAX_TOPIC_NAME + 1];
    bool has_news;
    bool has_failed; /* a sync has, and a second one could succeed without the lost bytes */
    size_t mark_count;
    struct mark marks[MAX_MARKS];
    int32_t partitions;
    struct account accounts[]; /* by partition */
};

static struct ledger *new_ledger(const struct libmq_position *positions, struct output *output)
{
    const struct libmq_position *last = positions;
    while (last->next)
        last = last->next;
    const int32_t partitions = last->partition + 1;
    struct ledger *ledger = calloc(1, sizeof *ledger + (size_t)partitions * sizeof(struct account));
    if (!ledger)
        return NULL;
    ledger->output = output;
    ledger->partitions = partitions;
    ledger->has_news = true;
    memccpy(ledger->topic, positions->topic, '\0', LIBMQ_MAX_TOPIC_NAME);
    for (int32_t i = 0; i < partitions; i++)
        ledger->accounts[i].offset = LIBMQ_OFFSET_NONE;
    return ledger;
}

enum status ledger_open(struct libmq_consumer *consumer, const struct libmq_position *positions,
                        bool were_sought, struct output *output, struct ledger **ledger)
{
    struct ledger *made = *ledger = new_ledger(positions, output);
    if (!made)
        return FAIL("out of memory");
    made->consumer = consumer;
    for (const struct libmq_position *each = positions; each; each = each->next)
        made->accounts[each->partition] = (struct account){
            .offset = *each->metadata && !were_sought ? LIBMQ_OFFSET_NONE : each->offset,
            .reached = each->offset};
    return STATUS_OK;
}

void ledger_close(struct ledger *ledger)
{
    free(ledger);
}

/* Marks that the flush does not reach are dropped, since output never resumes after a failure. */
static void settle(struct ledger *ledger)
{
    output_flush(ledger->output);
    for (size_t i = 0; i < ledger->mark_count; i++) {
        const struct mark *mark = &ledger->marks[i];
        if (mark->bytes > ledger->output->written)
            break;
        ledger->accounts[mark->partition].offset = mark->offset;
        ledger->has_news = true;
    }
    ledger->mark_count = 0;
}

void ledger_advance(struct ledger *ledger, int32_t partition, int64_t offset)
{
    if (!ledger || ledger->accounts[partition].held ||
        ledger->accounts[partition].reached == offset)
        return;
    ledger->accounts[partition].reached = offset;
    /* A pipe's records are committed all together or not at all, so they need no marks. */
    if (ledger->output->unread_ioctl) {
        ledger->accounts[partition].offset = offset;
        ledger->has_news = true;
        return;
    }
    ledger->marks[ledger->mark_count++] = (struct mark){ledger->output->added, offset, partition};
    if (ledger->mark_count == MAX_MARKS)
        settle(ledger);
}

void ledger_hold(struct ledger *ledger, int32_t partition)
{
    if (ledger)
        ledger->accounts[partition].held = true;
}

static enum status store_offsets(struct ledger *ledger)
{
    struct libmq_offset *offsets = calloc((size_t)ledger->partitions, sizeof *offsets);
    if (!offsets)
        return FAIL("out of memory");
    size_t count = 0;
    for (int32_t i = 0; i < ledger->partitions; i++) {
        struct account *account = &ledger->accounts[i];
        if (account->offset != LIBMQ_OFFSET_NONE)
            offsets[count++] = (struct libmq_offset){
                .topic = ledger->topic, .partition = i, .offset = account->offset};
        account->offset = LIBMQ_OFFSET_NONE;
    }
    struct libmq_error err;
    const int rc = libmq_commit_offsets(ledger->consumer, offsets, count, &err);
    free(offsets);
    return check(rc, &err);
}

enum status ledger_commit(struct ledger *ledger)
{
    if (!ledger || ledger->has_failed)
        return STATUS_OK;
    struct output *output = ledger->output;
    settle(ledger);
    /* A reader that has left or stalled may have used only a part of what it read. */
    if (!ledger->has_news || (output->error && (output->unread_ioctl || output->written == 0)))
        return STATUS_OK;
    ledger->has_news = false;
    /* The commit survives a power cut, so the output must too. */
    if (!output_sync(output)) {
        ledger->has_failed = true;
        return STATUS_FAILED;
    }
    return store_offsets(ledger);
}
