/* A pipeline step that may be killed at any moment, and never loses or repeats an output.
 *
 * It reads the topic "input", and writes each value in capitals to "output", until it has caught
 * up. A transaction makes the outputs count together with the commit of their inputs.
 *
 *   mqctl create store input && printf 'tea\nrice\n' | mqctl produce store input
 *   cc transform.c $(pkg-config --cflags --libs libmq) -o transform && ./transform store
 *   mqctl consume store output
 */
#include <ctype.h>
#include <libmq.h>
#include <stdio.h>
#include <stdlib.h>

#define RECORDS_PER_TRANSACTION 50

static struct libmq_error err;

static void check(int rc)
{
    if (rc != 0) {
        fprintf(stderr, "transform: %s\n", err.message);
        exit(EXIT_FAILURE);
    }
}

static int transform(struct libmq_producer *producer, const struct libmq_message *input)
{
    const unsigned char *text = input->value.data;
    unsigned char *capitals = malloc(input->value.size + 1);
    if (!capitals)
        abort();
    for (size_t i = 0; i < input->value.size; i++)
        capitals[i] = (unsigned char)toupper(text[i]);
    const struct libmq_record output = {
        .key = input->key,
        .value = {text ? capitals : NULL, input->value.size}, /* an absent one stays so */
        .headers = input->headers,
        .header_count = input->header_count};
    const int rc = libmq_produce(producer, "output", LIBMQ_ANY_PARTITION, &output, &err);
    free(capitals);
    return rc;
}

/* Returns LIBMQ_ETIMEDOUT once it has committed the last of the input. */
static int run_transaction(struct libmq_producer *producer, struct libmq_consumer *consumer)
{
    const struct libmq_message *input;
    int rc = libmq_transaction_begin(producer, consumer, &err);
    for (int i = 0; rc == 0 && i < RECORDS_PER_TRANSACTION; i++) {
        if ((rc = libmq_poll(consumer, 0, &input, &err)) == 0) {
            rc = transform(producer, input);
        } else if (rc == LIBMQ_ELOST) {
            /* Retention took that input. An abort would only go back to the same gap. */
            fprintf(stderr, "transform: %s\n", err.message);
            rc = 0;
        }
    }
    if (rc != 0 && rc != LIBMQ_ETIMEDOUT)
        return rc;
    const int committed = libmq_transaction_commit(producer, &err);
    return committed != 0 ? committed : rc;
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: transform STORE\n", stderr);
        return 2;
    }
    const struct libmq_store_options existing = {.size = sizeof existing,
                                                 .mode = LIBMQ_OPEN_EXISTING};
    const struct libmq_consumer_options group = {.size = sizeof group, .group = "transform"};
    struct libmq_store *store;
    struct libmq_producer *producer;
    struct libmq_consumer *consumer;
    check(libmq_open(argv[1], &existing, &store, &err));
    check(libmq_topic_ensure(store, "output", NULL, &err));
    check(libmq_producer_open(store, NULL, &producer, &err));
    check(libmq_consumer_open(store, &group, &consumer, &err));
    check(libmq_subscribe(consumer, "input", &err));
    puts("working");
    fflush(stdout);

    /* An abort rewinds the consumer, so the same input comes again. */
    int rc;
    while ((rc = run_transaction(producer, consumer)) == 0 || rc == LIBMQ_EABORTED)
        check(libmq_transaction_abort(producer, &err));
    check(rc == LIBMQ_ETIMEDOUT ? 0 : rc);

    check(libmq_consumer_close(consumer, &err));
    check(libmq_producer_close(producer, &err));
    check(libmq_close(store, &err));
    puts("caught up");
    return EXIT_SUCCESS;
}
