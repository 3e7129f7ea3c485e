/* What a build with no codec does with a store that has compressed batches. It is linked without
 * the compression libraries.
 *
 *   bare EMPTY_DIRECTORY
 */
#include "support/broker.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

void test_abort(const char *report)
{
    fprintf(stderr, "%s\n", report);
    exit(EXIT_FAILURE);
}

static void assert_named(enum lmq_codec codec, int rc)
{
    FAILS(LIBMQ_EUNSUPPORTED, rc);
    REQUIRE(strstr(test_error.message, lmq_codec_name(codec)));
}

/* Puts a batch that claims the codec between two plain ones, which is all that this build can tell
 * of any. Returns its position. */
static size_t fill_log(struct broker_log *log, enum lmq_codec claimed)
{
    BROKER_ADD(log, .count = 2);
    const size_t position = BROKER_ADD(log, .count = 2, .attributes = (uint16_t)claimed);
    BROKER_ADD(log, .count = 2);
    return position;
}

static void make_topic(enum lmq_codec codec)
{
    const char *topic = lmq_codec_name(codec);
    struct libmq_store *store = open_store(LIBMQ_BACKEND_AUTO);
    struct libmq_producer *producer = open_producer(store);
    struct broker_log log = {0};
    OK(libmq_topic_create(store, topic, NULL, ERR));
    const size_t size = fill_log(&log, LMQ_CODEC_NONE);
    for (size_t at = 0; at < log.bytes.size; at += size)
        OK(libmq_produce_batch(producer, topic, 0, log.bytes.data + at, size, 0, ERR));
    lmq_batch_set_attributes(log.bytes.data + size, (uint32_t)size, (uint16_t)codec);
    assert_named(codec,
                 libmq_produce_batch(producer, topic, 0, log.bytes.data + size, size, 0, ERR));
    OK(libmq_producer_close(producer, ERR));
    OK(libmq_close(store, ERR));

    char path[64];
    snprintf(path, sizeof path, "store/%s-0/%020d.log", topic, 0);
    broker_save(&log, path);
}

static void read_topic(enum lmq_codec codec)
{
    const char *topic = lmq_codec_name(codec);
    struct libmq_store *store = open_store(LIBMQ_BACKEND_AUTO);
    struct libmq_consumer *consumer = open_subscriber(store, NULL, topic);
    const struct libmq_message *message;
    for (int i = 0; i < 2; i++)
        OK(libmq_poll(consumer, 0, &message, ERR));
    assert_named(codec, libmq_poll(consumer, 0, &message, ERR));
    REQUIRE(test_error.first_offset == 2 && test_error.end_offset == 4);
    OK(libmq_seek(consumer, topic, 0, test_error.end_offset, ERR));
    OK(libmq_poll(consumer, 0, &message, ERR));
    REQUIRE(is_soft_value(message->value, 4));
    OK(libmq_consumer_close(consumer, ERR));

    struct broker_log log = {0};
    fill_log(&log, codec);
    broker_save(&log, "kafka.log");
    assert_named(codec,
                 libmq_import(store, topic, 0, (const char *const[]){"kafka.log"}, 1, NULL, ERR));
    REQUIRE(end_offset(store, topic, 0) == 6);
    OK(libmq_close(store, ERR));
}

static void assert_sound(struct libmq_finding *findings)
{
    for (const struct libmq_finding *finding = findings; finding; finding = finding->next)
        REQUIRE(!finding->damage && finding->kind != LIBMQ_FOUND_LOST_RECORDS);
    libmq_free(findings);
}

int main(int argc, char **argv)
{
    struct libmq_finding *findings;
    REQUIRE(argc == 2 && chdir(argv[1]) == 0);
    for (enum lmq_codec codec = LMQ_CODEC_GZIP; codec <= LMQ_CODEC_ZSTD; codec++) {
        test_context("%s", lmq_codec_name(codec));
        assert_named(codec, lmq_codec_check(codec, ERR));
        make_topic(codec);
        OK(libmq_verify("store", NULL, &findings, ERR));
        assert_sound(findings);
        OK(libmq_repair("store", NULL, &findings, ERR));
        assert_sound(findings);
        read_topic(codec);
    }
    puts("a build with no codec names each, and takes none for damage");
    return 0;
}
