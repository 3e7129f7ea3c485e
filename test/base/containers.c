#include "base/buffer.h"
#include "base/bytes.h"
#include "base/list.h"
#include "base/map.h"
#include "base/table.h"
#include "base/timer_heap.h"
#include "support/random.h"
#include "support/shortage.h"
#include "support/test.h"

#include <stdio.h>
#include <stdlib.h>

TEST(an_array_that_cannot_grow_stays_as_it_was)
{
    int *items = NULL;
    size_t capacity = 0;
    ck_assert(lmq_grow(&items, &capacity, 3, sizeof *items));
    items[2] = 7;
    const size_t before = capacity;
    ck_assert(!lmq_grow(&items, &capacity, SIZE_MAX / 2, sizeof *items));
    shortage_arm(SHORTAGE_OF_MEMORY, 0);
    REQUIRE(!lmq_grow(&items, &capacity, 1000, sizeof *items));
    ck_assert_uint_eq(capacity, before);
    ck_assert(lmq_grow(&items, &capacity, 1000, sizeof *items));
    ck_assert_uint_ge(capacity, 1000);
    ck_assert_int_eq(items[2], 7);
    free(items);
}

TEST(a_buffer_remembers_a_failure)
{
    struct lmq_buffer buffer = {0};
    shortage_arm(SHORTAGE_OF_MEMORY, 0);
    lmq_put_text(&buffer, "lost");
    lmq_put_text(&buffer, "later");
    ck_assert(buffer.failed);
    ck_assert_uint_eq(buffer.size, 0);
    lmq_buffer_free(&buffer);
}

static struct lmq_input input_of(const char *bytes, size_t size)
{
    return (struct lmq_input){(const uint8_t *)bytes, (const uint8_t *)bytes + size, false};
}

TEST(input_gives_back_what_was_put)
{
    struct lmq_buffer buffer = {0};
    char text[6];
    lmq_put_varint(&buffer, -300);
    lmq_put_text(&buffer, "hello");
    struct lmq_input input = input_of((const char *)buffer.data, buffer.size);
    ck_assert_int_eq(lmq_take_varint(&input, -300, -300), -300);
    ck_assert(!lmq_input_done(&input));
    lmq_take_text(&input, text, sizeof text);
    ck_assert_str_eq(text, "hello");
    ck_assert(lmq_input_done(&input));
    lmq_buffer_free(&buffer);
}

TEST(input_fails_for_good_at_a_value_out_of_bounds)
{
    struct lmq_input input = input_of("\x14\x02", 2);
    ck_assert_int_eq(lmq_take_varint(&input, 3, 9), 3);
    ck_assert_int_eq(lmq_take_varint(&input, 0, 100), 0);
    ck_assert(input.failed);

    input = input_of("\x04xy", 3);
    ck_assert_uint_eq(lmq_take_count(&input), 2);
    input = input_of("\x08xy", 3);
    ck_assert_uint_eq(lmq_take_count(&input), 0);
    ck_assert(input.failed);
}

TEST(text_that_is_cut_too_long_or_holds_a_zero_is_refused)
{
    struct lmq_input inputs[] = {input_of("\x06xy", 3), input_of("\x08wxyz", 5),
                                 input_of("\x06x\0z", 4), input_of("\x01", 1)};
    for (size_t i = 0; i < LMQ_COUNT(inputs); i++) {
        char text[4];
        lmq_take_text(&inputs[i], text, sizeof text);
        ck_assert_msg(inputs[i].failed, "input %zu", i);
    }
}

struct item {
    char name[8];
    struct lmq_link link;
};

static void assert_order(const struct lmq_list *list, const char *expected)
{
    char order[8] = "";
    const struct lmq_link *previous = NULL;
    LMQ_LIST_EACH (item, list, struct item, link) {
        REQUIRE(item->link.previous == previous);
        previous = &item->link;
        order[strlen(order)] = item->name[0];
    }
    ck_assert_ptr_eq(list->last, previous);
    ck_assert_str_eq(order, expected);
}

TEST(a_list_keeps_its_order_through_changes_at_each_place)
{
    struct item items[] = {{.name = "a"}, {.name = "b"}, {.name = "c"}, {.name = "d"}};
    struct lmq_list list = {0};
    lmq_list_push(&list, &items[1].link);
    lmq_list_push(&list, &items[3].link);
    lmq_list_insert(&list, NULL, &items[0].link);
    lmq_list_insert(&list, &items[1].link, &items[2].link);
    assert_order(&list, "abcd");
    lmq_list_remove(&items[1].link);
    lmq_list_remove(&items[1].link);
    lmq_list_remove(&items[3].link);
    assert_order(&list, "ac");
    ck_assert_ptr_eq(LMQ_LIST_POP(&list, struct item, link), &items[0]);
    lmq_list_remove(&items[2].link);
    assert_order(&list, "");
    ck_assert_ptr_null(LMQ_LIST_POP(&list, struct item, link));
}

static void churn_timers(uint64_t seed)
{
    struct random random = {seed};
    struct lmq_timer_node nodes[64] = {0};
    int added_at[64] = {0};
    struct lmq_timer_heap heap = {0};
    for (int step = 0; step < 2000; step++) {
        const size_t i = heap.first && step % 4 == 0 ? (size_t)(heap.first - nodes)
                                                     : random_below(&random, LMQ_COUNT(nodes));
        if (nodes[i].heap && step % 3 != 0) {
            lmq_timer_heap_remove(&nodes[i]);
        } else if (!nodes[i].heap) {
            lmq_timer_heap_add(&heap, &nodes[i], (int64_t)random_below(&random, 20));
            added_at[i] = step;
        }
        const struct lmq_timer_node *first = NULL;
        for (size_t k = 0; k < LMQ_COUNT(nodes); k++)
            if (nodes[k].heap &&
                (!first || nodes[k].due < first->due ||
                 (nodes[k].due == first->due && added_at[k] < added_at[first - nodes])))
                first = &nodes[k];
        REQUIRE(heap.first == first);
    }
}

TEST(a_timer_heap_gives_the_soonest_and_of_equals_the_first_added)
{
    for_each_seed(50, churn_timers);
}

static void churn_table(uint64_t seed)
{
    struct random random = {seed};
    struct item items[64];
    bool present[64] = {0};
    struct lmq_table table = {0};
    for (int step = 0; step < 1000; step++) {
        const size_t i = random_below(&random, LMQ_COUNT(items));
        snprintf(items[i].name, sizeof items[i].name, "%zu", i);
        REQUIRE(lmq_table_find(&table, items[i].name) == (present[i] ? &items[i] : NULL));
        if (present[i])
            lmq_table_remove(&table, items[i].name);
        else
            REQUIRE(lmq_table_add(&table, items[i].name, &items[i]));
        present[i] = !present[i];
        for (size_t k = 1; k < table.count; k++)
            REQUIRE(strcmp(lmq_table_name(&table, k - 1), lmq_table_name(&table, k)) < 0);
    }
    lmq_table_free(&table);
}

static void assert_sorted(const struct lmq_table *table, size_t count)
{
    REQUIRE(table->count == count);
    for (size_t i = 0; i < count; i++)
        REQUIRE(lmq_table_item(table, i) == lmq_table_name(table, i) &&
                (i == 0 || strcmp(lmq_table_name(table, i - 1), lmq_table_name(table, i)) < 0));
}

TEST(a_table_of_several_blocks_stays_sorted_as_it_grows_and_shrinks)
{
    enum {
        COUNT = 3 * LMQ_TABLE_BLOCK + 1
    };
    static char names[COUNT][8];
    struct lmq_table table = {0};
    for (size_t round = 0; round < 2; round++) {
        /* These steps have no factor in common with the count, so each reaches every name. */
        for (size_t i = 0; i < COUNT; i++) {
            char *name = names[i * (601 + round) % COUNT];
            snprintf(name, sizeof *names, "%zu", i * (601 + round) % COUNT);
            REQUIRE(lmq_table_add(&table, name, name));
            assert_sorted(&table, i + 1);
        }
        for (size_t i = 0; i < COUNT; i++) {
            const char *name = names[i * 997 % COUNT];
            REQUIRE(lmq_table_find(&table, name) == name);
            lmq_table_remove(&table, name);
            REQUIRE(!lmq_table_find(&table, name));
            assert_sorted(&table, COUNT - 1 - i);
        }
    }
    lmq_table_free(&table);
}

TEST(a_table_finds_what_it_holds_and_stays_sorted)
{
    for_each_seed(10, churn_table);
}

TEST(a_map_agrees_with_an_array_through_growth_and_removal)
{
    static uint64_t model[3000];
    struct lmq_map map = {0};
    size_t count = 0;
    for (uint64_t step = 0; step < 200000; step++) {
        const uint64_t key = lmq_scatter(step) % LMQ_COUNT(model);
        const uint64_t value = lmq_scatter(~step) % 3;
        REQUIRE(lmq_map_get(&map, key) == model[key] && lmq_map_reserve(&map));
        lmq_map_set(&map, key, value);
        count = count + (value != 0) - (model[key] != 0);
        model[key] = value;
    }
    ck_assert_uint_eq(map.count, count);
    lmq_map_free(&map);
}
