/* The runtime lock, and the waiters that are woken when it is released. */
#include "runtime/private.h"

#include <stdatomic.h>

/* The lock is mostly held for far less time than a sleep and a wake-up take. Each try takes its
 * cache line from the holder, so the pause between two tries doubles, up to this. */
#define MAX_PAUSES 256

LMQ_UNCHECKED void lmq_lock(struct lmq_runtime *runtime)
{
    for (int pauses = 4; pauses <= MAX_PAUSES; pauses *= 2) {
        if (pthread_mutex_trylock(&runtime->lock) == 0)
            return;
        for (int i = 0; i < pauses; i++)
            lmq_spin_pause();
    }
    pthread_mutex_lock(&runtime->lock);
}

LMQ_LOCKED static uint32_t take_finished_bits(struct lmq_runtime *runtime)
{
    const uint32_t bits = runtime->finished_bits;
    if (bits) {
        runtime->finished_bits = 0;
        runtime->wake_count++;
    }
    return bits;
}

LMQ_UNCHECKED void lmq_unlock(struct lmq_runtime *runtime)
{
    const uint32_t bits = take_finished_bits(runtime);
    pthread_mutex_unlock(&runtime->lock);
    if (bits)
        lmq_futex_wake(&runtime->wake_count, bits);
}

LMQ_UNCHECKED void lmq_unlock_without_waking(struct lmq_runtime *runtime)
{
    pthread_mutex_unlock(&runtime->lock);
}

void lmq_let_others_in(struct lmq_runtime *runtime)
{
    lmq_unlock(runtime);
    for (int i = 0; i < MAX_PAUSES; i++)
        lmq_spin_pause();
    lmq_lock(runtime);
}

void lmq_wake_finished_waiters(struct lmq_runtime *runtime)
{
    const uint32_t bits = take_finished_bits(runtime);
    if (bits)
        lmq_futex_wake(&runtime->wake_count, bits);
}

bool lmq_waiter_wait(struct lmq_runtime *runtime, struct lmq_waiter *waiter, uint64_t turn)
{
    const uint32_t bit = UINT32_C(1) << turn % 32;
    if (runtime->options.stepped || runtime->lacks_thread || waiter->bit)
        return false;
    waiter->bit = bit;
    lmq_unlock(runtime);
    for (uint32_t seen; (seen = runtime->wake_count, waiter->bit);)
        lmq_futex_wait(&runtime->wake_count, seen, bit);
    lmq_lock(runtime);
    return true;
}

bool lmq_waiter_finish(struct lmq_runtime *runtime, struct lmq_waiter *waiter)
{
    const uint32_t bit = waiter->bit ? atomic_exchange(&waiter->bit, 0) : 0;
    runtime->finished_bits |= bit;
    return bit != 0;
}
