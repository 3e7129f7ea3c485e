#include "support/store.h"

BACKEND_TEST(records_come_back_after_rolls_and_a_reopen)
{
    struct libmq_store *store = open_store(BACKEND);
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.segment_bytes = 1 << 20), ERR));
    append_numbered(store, "t", 0, 0, 100000, 100);
    assert_numbered(store, "t", 0, 100000);
    OK(libmq_close(store, ERR));

    store = open_store(BACKEND);
    ck_assert_uint_eq(count_findings(store, 0), 0);
    append_numbered(store, "t", 0, 100000, 10, 100000);
    struct libmq_store *follower = open_read_only();
    assert_numbered(follower, "t", 0, 100010);
    OK(libmq_close(follower, ERR));
    OK(libmq_close(store, ERR));
}
