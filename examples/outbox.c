/* Keeps a SQLite database and a topic in step: an order is in both or in neither, whenever the
 * program is killed.
 *
 * The message is prepared first, and from then on can't fail. The database's commit decides. After
 * a crash, the database is asked what to do with each transaction that is still prepared.
 *
 *   cc outbox.c $(pkg-config --cflags --libs libmq sqlite3) -o outbox && ./outbox store shop.db 10
 */
#include <inttypes.h>
#include <libmq.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct libmq_error err;
static sqlite3 *db;

static void check(int rc)
{
    if (rc != 0) {
        fprintf(stderr, "outbox: %s\n", err.message);
        exit(EXIT_FAILURE);
    }
}

static void check_sqlite(bool is_fine)
{
    if (!is_fine) {
        fprintf(stderr, "outbox: %s\n", sqlite3_errmsg(db));
        exit(EXIT_FAILURE);
    }
}

/* Runs a statement with one number. Gives its first value; or 0, or -1 if a constraint refuses. */
static int64_t query(const char *sql, int64_t number)
{
    sqlite3_stmt *statement;
    check_sqlite(sqlite3_prepare_v2(db, sql, -1, &statement, NULL) == SQLITE_OK);
    sqlite3_bind_int64(statement, 1, number);
    const int rc = sqlite3_step(statement);
    check_sqlite(rc == SQLITE_ROW || rc == SQLITE_DONE || rc == SQLITE_CONSTRAINT);
    const int64_t value = rc == SQLITE_ROW ? sqlite3_column_int64(statement, 0) : 0;
    sqlite3_finalize(statement);
    return rc == SQLITE_CONSTRAINT ? -1 : value;
}

/* A label is the order's id. */
static void resolve_prepared(struct libmq_store *store)
{
    struct libmq_transaction_info *transactions;
    check(libmq_transaction_list(store, &transactions, &err));
    for (const struct libmq_transaction_info *each = transactions; each; each = each->next) {
        if (each->state != LIBMQ_TRANSACTION_PREPARED)
            continue;
        const bool was_placed =
            query("SELECT count(*) FROM orders WHERE id = ?", strtoll(each->label, NULL, 10)) > 0;
        check(libmq_transaction_resolve(store, each->label, was_placed, &err));
    }
    libmq_free(transactions);
}

static void place_order(struct libmq_producer *producer, int64_t id)
{
    char text[24];
    snprintf(text, sizeof text, "%" PRId64, id);
    const struct libmq_record record = {.value = {text, strlen(text)}};
    check(libmq_transaction_begin(producer, NULL, &err));
    check(libmq_produce(producer, "orders", LIBMQ_ANY_PARTITION, &record, &err));
    check(libmq_transaction_prepare(producer, text, &err));
    if (query("INSERT INTO orders VALUES (?)", id) == 0)
        check(libmq_transaction_commit(producer, &err));
    else
        check(libmq_transaction_abort(producer, &err));
}

int main(int argc, char **argv)
{
    if (argc != 4) {
        fputs("usage: outbox STORE DATABASE LAST_ORDER\n", stderr);
        return 2;
    }
    /* So that some orders fail, this shop refuses every seventh. */
    static const char schema[] = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                                 "CREATE TABLE IF NOT EXISTS orders"
                                 "  (id INTEGER PRIMARY KEY CHECK (id % 7 != 0))";
    struct libmq_store *store;
    struct libmq_producer *producer;
    check_sqlite(sqlite3_open(argv[2], &db) == SQLITE_OK);
    check_sqlite(sqlite3_exec(db, schema, NULL, NULL, NULL) == SQLITE_OK);
    check(libmq_open(argv[1], NULL, &store, &err));
    check(libmq_topic_ensure(store, "orders", NULL, &err));
    resolve_prepared(store);
    check(libmq_producer_open(store, NULL, &producer, &err));
    puts("working");
    fflush(stdout);

    const int64_t last = strtoll(argv[3], NULL, 10);
    for (int64_t id = query("SELECT max(id) FROM orders", 0) + 1; id <= last; id++)
        place_order(producer, id);

    check(libmq_producer_close(producer, &err));
    check(libmq_close(store, &err));
    check_sqlite(sqlite3_close(db) == SQLITE_OK);
    return EXIT_SUCCESS;
}
