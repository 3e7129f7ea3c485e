/* The last of the room under a cap. */
#include "cleaner/removal.h"

TEST(a_topic_that_drops_goes_on_in_what_another_has_left)
{
    static uint8_t value[20 * KIB];
    struct sim sim;
    struct libmq_store *store;
    sim_init(&sim, 1);
    OK(sim_open(&sim, STORE_OPTIONS(.max_bytes = 4 * MIB), &store, ERR));
    OK(libmq_topic_create(store, "kept", TOPIC_OPTIONS(.when_full = LIBMQ_FULL_REJECT), ERR));
    OK(libmq_topic_create(store, "t", TOPIC_OPTIONS(.when_full = LIBMQ_FULL_DROP_OLDEST), ERR));
    struct libmq_producer *producer = open_producer(store);
    int rc;
    while ((rc = libmq_produce(producer, "kept", 0,
                               &(struct libmq_record){.value = {value, sizeof value}}, ERR)) == 0)
        continue;
    FAILS(LIBMQ_EFULL, rc);
    OK(libmq_producer_close(producer, ERR));
    append_numbered(store, "t", 0, 0, 5000, 100);
    ck_assert_int_lt(start_of(store), 5000);
    assert_range(store, start_of(store), 5000);
    scene_end(&sim, store);
}
