/* Batches as Kafka's clients and brokers make them, in shapes that libmq itself never writes. */
#ifndef TEST_SUPPORT_BROKER_H
#define TEST_SUPPORT_BROKER_H

#include "format/codec.h"
#include "support/store.h"

/* Runs once with each codec. In a build that lacks one, that run is skipped. */
#define CODEC_TEST(name)                                                                           \
    static void name##_with(enum lmq_codec codec);                                                 \
    LOOP_TEST(name, LMQ_CODEC_ZSTD)                                                                \
    {                                                                                              \
        NEED_CODEC((enum lmq_codec)(_i + 1));                                                      \
        name##_with((enum lmq_codec)(_i + 1));                                                     \
    }                                                                                              \
    static void name##_with(enum lmq_codec codec)

bool has_codec(enum lmq_codec codec);

/* Skips the test in a build that lacks the codec. */
#define NEED_CODEC(codec) (has_codec(codec) ? (void)0 : test_skip(test_error.message))

/* The topic setting that stands for a codec. */
enum libmq_compression compression_of(enum lmq_codec codec);

/* 200 bytes that every codec shrinks, and that tell `number`. Valid until the next call. */
struct libmq_bytes soft_value(int64_t number);
bool is_soft_value(struct libmq_bytes value, int64_t number);

/* A file or a stream in the making. */
struct broker_log {
    struct lmq_buffer bytes;
    int64_t next_offset;
};

struct broker_batch {
    const struct libmq_record *records; /* NULL for soft values, each numbered as its offset */
    int32_t count;
    int32_t gap; /* offsets that compaction has emptied, after each record or in place of any */
    enum lmq_codec codec;
    uint16_t attributes;
    int32_t leader_epoch;
    int64_t producer_id; /* 0 for none */
    int64_t append_time; /* with LMQ_BATCH_APPEND_TIME */
};

/* Returns the batch's position. */
size_t broker_add(struct broker_log *log, const struct broker_batch *batch);
#define BROKER_ADD(log, ...) broker_add(log, &(struct broker_batch){__VA_ARGS__})

enum broker_marker {
    BROKER_ABORT,
    BROKER_COMMIT,
    BROKER_LEADER_CHANGE
};
void broker_mark(struct broker_log *log, int64_t producer_id, enum broker_marker marker);

/* Adds one message of magic 0 or 1, with no key. */
void broker_add_old(struct broker_log *log, uint8_t magic, const char *value);

void broker_pad(struct broker_log *log, size_t zeros);

/* Writes the bytes to a file, and releases them. Offsets go on. */
void broker_save(struct broker_log *log, const char *path);

#endif
