/* Fixed-argument forms of Flux's variadic calls. Each returns what the call
 * that it wraps returns. `side` is FLUX_PLUGIN_ARG_IN or FLUX_PLUGIN_ARG_OUT,
 * and a `json` is a borrowed json_t, which only Flux ever looks into.
 */
#ifndef KILLBOT_SHIM_H
#define KILLBOT_SHIM_H

#include "host.h"

struct killbot_job {
    long long id;
    long long userid;
    long long priority;
    int urgency;
    int state;
};

int killbot_arg_job (flux_plugin_arg_t *args, int side, struct killbot_job *job);

/* The value at a path of up to six keys, or NULL. With none, the whole side. */
void *killbot_arg_find (flux_plugin_arg_t *args, int side, const char *const *path, int depth);

/* The values of three keys, or of six, under a path of three. Those that are absent stay NULL. */
void killbot_arg_find_siblings (flux_plugin_arg_t *args, int side, const char *const *path,
                                const char *const *keys, void **values, int count);

int killbot_arg_put (flux_plugin_arg_t *args, int side, const char *key, void *json);
int killbot_error (flux_plugin_t *p, flux_plugin_arg_t *args, const char *text);
int killbot_log (flux_t *h, int level, const char *text);
int killbot_post (flux_plugin_t *p, uint64_t id, const char *name, void *json);
int killbot_raise (flux_plugin_t *p, uint64_t id, const char *type, int severity, const char *note);
int killbot_update_jobspec (flux_plugin_t *p, void *json);

#endif
