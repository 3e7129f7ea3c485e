/* librdkafka's settings. No message here shows a value, or a name that librdkafka does not know:
 * that may be a password on a line of its own. */
#include "parts.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define MAX_FILE_BYTES (1 << 20)
/* librdkafka may quote just part of a value, so any run of this length from a secret is hidden. */
#define TELLING_BYTES 6
#define BLANKS " \t"

struct setting {
    const char *name;
    const char *value; /* as librdkafka gives it back */
    bool is_fixed;
};

static const struct setting of_outbound[] = {
    {"log_level", "4", false},
    {"message.max.bytes", "1000000000", false},
    {"batch.size", "1000000", false},
    {"linger.ms", "1", false},
    {"request.required.acks", "-1", true},
    {"enable.idempotence", "true", true},
    {"enable.gapless.guarantee", "true", true},
    {"message.timeout.ms", "0", true},
    {"delivery.report.only.error", "false", true},
    /* A producer asks for end offsets too, and another's open transaction must not lower them. */
    {"isolation.level", "read_uncommitted", false},
    {0},
};

static const struct setting of_inbound[] = {
    {"log_level", "4", false},
    {"session.timeout.ms", "10000", false},
    /* librdkafka stops fetching for a second whenever it holds this many, so they must last. */
    {"queued.min.messages", "500000", false},
    {"auto.offset.reset", "smallest", true},
    {"isolation.level", "read_committed", true},
    {"check.crcs", "true", true},
    /* The forwarder makes its own commits, and only takes their interval from here. */
    {"auto.commit.interval.ms", "1000", false},
    {"enable.auto.commit", "false", false},
    {"enable.auto.offset.store", "false", true},
    {"enable.partition.eof", "true", true},
    {0},
};

static const struct {
    const char *name;
    const char *why;
} refused[] = {
    {"debug", "its output can hold secrets"},
    {"transactional.id", "the bridge makes no transactions"},
    {"test.mock.num.brokers", "the records would go nowhere"},
    {"group.id", "name the group with --group instead"},
};

static bool is_secret(const char *name)
{
    static const char *const signs[] = {
        "password", "passphrase", "secret", "key.pem", "token", "jaas", "oauthbearer.config"};
    for (size_t i = 0; i < sizeof signs / sizeof *signs; i++)
        if (strstr(name, signs[i]) && !strstr(name, ".url"))
            return true;
    return false;
}

static void hide(char *text, const char *secret, size_t size)
{
    const size_t run = size < TELLING_BYTES ? size : TELLING_BYTES;
    const size_t length = strlen(text);
    size_t hidden_end = 0;
    for (size_t at = 0; at < length; at++) {
        if (at + run <= length && memmem(secret, size, text + at, run))
            hidden_end = at + run;
        if (at < hidden_end)
            text[at] = '*';
    }
}

void hide_secrets(const struct forwarder *forwarder, char *text)
{
    for (const char *secret = forwarder->secrets; secret && *secret;) {
        const size_t size = strcspn(secret, "\n");
        hide(text, secret, size);
        secret += size + 1;
    }
}

static char *trim(char *text)
{
    text += strspn(text, BLANKS);
    for (char *end = text + strlen(text); end > text && strchr(BLANKS, end[-1]);)
        *--end = '\0';
    return text;
}

static bool fail_at(struct forwarder *forwarder, size_t line, const char *name, const char *why)
{
    return forwarder_fail(forwarder, "%s, line %zu: %s%s%s", forwarder->options.settings, line,
                          name, *name ? " is refused: " : "", why);
}

static bool apply_line(struct forwarder *forwarder, rd_kafka_conf_t *conf, char *line,
                       size_t number)
{
    char why[512];
    char *value = strchr(line, '=');
    if (!*line || *line == '#' || *line == '!')
        return true;
    if (!value)
        return fail_at(forwarder, number, "", "it is not of the form NAME=VALUE");
    *value = '\0';
    const char *name = trim(line);
    value = trim(value + 1);
    if (is_secret(name) && *value)
        sprintf(strchr(forwarder->secrets, '\0'), "%s\n", value);
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++)
        if (strcmp(name, refused[i].name) == 0)
            return fail_at(forwarder, number, name, refused[i].why);
    const rd_kafka_conf_res_t result = rd_kafka_conf_set(conf, name, value, why, sizeof why);
    if (result == RD_KAFKA_CONF_UNKNOWN)
        return fail_at(forwarder, number, "", "librdkafka has no setting of that name");
    if (result == RD_KAFKA_CONF_OK)
        return true;
    if (*value)
        hide(why, value, strlen(value));
    return fail_at(forwarder, number, name, why);
}

static bool apply_text(struct forwarder *forwarder, rd_kafka_conf_t *conf, char *text)
{
    static const char mark[] = "\xef\xbb\xbf";
    bool is_well = true;
    for (size_t number = 1; is_well && *text; number++) {
        char *line = text + (strncmp(text, mark, strlen(mark)) == 0 ? strlen(mark) : 0);
        char *end = line + strcspn(line, "\r\n");
        text = end + (strncmp(end, "\r\n", 2) == 0 ? 2 : *end != '\0');
        *end = '\0';
        is_well = apply_line(forwarder, conf, trim(line), number);
    }
    return is_well;
}

static bool apply_file(struct forwarder *forwarder, rd_kafka_conf_t *conf)
{
    const char *path = forwarder->options.settings;
    char *text = calloc(MAX_FILE_BYTES + 2, 1);
    FILE *file = text ? fopen(path, "re") : NULL;
    const size_t size = file ? fread(text, 1, MAX_FILE_BYTES + 1, file) : 0;
    bool is_well = false;
    if (!file || ferror(file) || !(forwarder->secrets = calloc(size + 1, 1)))
        forwarder_say(forwarder, "cannot read %s: %s", path, strerror(errno));
    else if (size > MAX_FILE_BYTES)
        forwarder_say(forwarder, "%s has more than %d bytes", path, MAX_FILE_BYTES);
    else if (strlen(text) < size)
        forwarder_say(forwarder, "%s holds NUL bytes, as UTF-16 does; save it as UTF-8", path);
    else
        is_well = apply_text(forwarder, conf, text);
    if (file)
        fclose(file);
    free(text);
    return is_well;
}

static bool set(struct forwarder *forwarder, rd_kafka_conf_t *conf, const char *name,
                const char *value)
{
    char why[512];
    return rd_kafka_conf_set(conf, name, value, why, sizeof why) == RD_KAFKA_CONF_OK ||
           forwarder_fail(forwarder, "%s", why);
}

/* Asking afterwards finds a change under any of a setting's names. */
static bool is_unchanged(struct forwarder *forwarder, const rd_kafka_conf_t *conf,
                         const struct setting *setting)
{
    char value[32] = "";
    rd_kafka_conf_get(conf, setting->name, value, &(size_t){sizeof value});
    return strcmp(value, setting->value) == 0 ||
           forwarder_fail(forwarder, "%s changes %s, which must be %s so that nothing is lost",
                          forwarder->options.settings, setting->name, setting->value);
}

bool settings_apply(struct forwarder *forwarder, rd_kafka_conf_t *conf)
{
    const struct forwarder_options *options = &forwarder->options;
    const struct setting *ours = options->is_inbound ? of_inbound : of_outbound;
    for (const struct setting *each = ours; each->name; each++)
        if (!set(forwarder, conf, each->name, each->value))
            return false;
    if (options->settings && !apply_file(forwarder, conf))
        return false;
    for (const struct setting *each = ours; options->settings && each->name; each++)
        if (each->is_fixed && !is_unchanged(forwarder, conf, each))
            return false;
    return set(forwarder, conf, "bootstrap.servers", options->brokers) &&
           (!options->is_inbound || set(forwarder, conf, "group.id", options->group));
}
