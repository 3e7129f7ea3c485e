#include "codes.h"

#include <libmq.h>

enum kafka_code code_of(int rc)
{
    switch (rc) {
    case 0:
        return KAFKA_NONE;
    case LIBMQ_ENOTOPIC:
    case LIBMQ_ENOPARTITION:
        return KAFKA_UNKNOWN_TOPIC_OR_PARTITION;
    case LIBMQ_ERANGE:
        return KAFKA_OFFSET_OUT_OF_RANGE;
    case LIBMQ_ECORRUPT:
        return KAFKA_CORRUPT_MESSAGE;
    case LIBMQ_ETOOBIG:
        return KAFKA_MESSAGE_TOO_LARGE;
    case LIBMQ_EUNSUPPORTED:
        return KAFKA_UNSUPPORTED_FOR_MESSAGE_FORMAT;
    case LIBMQ_EINVAL:
        return KAFKA_INVALID_REQUEST;
    case LIBMQ_EEXIST:
        return KAFKA_TOPIC_ALREADY_EXISTS;
    case LIBMQ_ESEQUENCE:
        return KAFKA_OUT_OF_ORDER_SEQUENCE_NUMBER;
    case LIBMQ_EFENCED:
    case LIBMQ_EABORTED: /* Kafka fences a producer whose transaction has timed out */
        return KAFKA_INVALID_PRODUCER_EPOCH;
    case LIBMQ_EFULL:
        return KAFKA_REQUEST_TIMED_OUT;
    case LIBMQ_ENOTLEADER:
        return KAFKA_NOT_LEADER_OR_FOLLOWER;
    case LIBMQ_EMOVED: /* no retry can help: the other store is no part of this cluster */
        return KAFKA_POLICY_VIOLATION;
    default:
        return KAFKA_STORAGE_ERROR;
    }
}

enum kafka_code coordinator_code_of(int rc)
{
    const enum kafka_code code = code_of(rc);
    if (rc == LIBMQ_ENOTLEADER)
        return KAFKA_NOT_COORDINATOR;
    if (rc == LIBMQ_EBUSY)
        return KAFKA_COORDINATOR_LOAD_IN_PROGRESS;
    if (rc == LIBMQ_ETOOBIG)
        return KAFKA_INVALID_COMMIT_OFFSET_SIZE;
    return code == KAFKA_STORAGE_ERROR || rc == LIBMQ_EFULL ? KAFKA_COORDINATOR_NOT_AVAILABLE
                                                            : code;
}
