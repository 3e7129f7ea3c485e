/* Kafka's control batch that ends a transaction in one partition. */
#ifndef LMQ_FORMAT_MARKER_H
#define LMQ_FORMAT_MARKER_H

#include "format/batch.h"

#define LMQ_MARKER_BYTES 78

struct lmq_marker {
    bool commits;
    /* Kafka's coordinator epoch: the low bits of the journal's offset that decided it, or 0. */
    int32_t decision;
};

/* Fills and finishes a builder that has LMQ_MARKER_BYTES, and the producer's stamp. */
void lmq_marker_encode(struct lmq_builder *builder, struct lmq_marker marker);

/* False for any other batch. */
bool lmq_marker_decode(const uint8_t *data, const struct lmq_batch *batch,
                       struct lmq_marker *marker);

#endif
