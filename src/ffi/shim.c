#include <stddef.h>

#include "shim.h"
#include "killbot.h"

/* Fails to compile unless our export has the type that Flux calls it by. */
_Static_assert (_Generic (&flux_plugin_init, flux_plugin_init_f: 1, default: 0),
                "flux_plugin_init is not a flux_plugin_init_f");

int killbot_arg_job (flux_plugin_arg_t *args, int side, struct killbot_job *job)
{
    return flux_plugin_arg_unpack (args, side, "{s:I s:I s:I s:i s:i}",
                                   "id", &job->id,
                                   "userid", &job->userid,
                                   "priority", &job->priority,
                                   "urgency", &job->urgency,
                                   "state", &job->state);
}

void *killbot_arg_find (flux_plugin_arg_t *args, int side, const char *const *k, int depth)
{
    void *json = NULL;

    /* A failure means that a key's parent is no object, and leaves NULL. */
    switch (depth) {
        case 0:
            flux_plugin_arg_unpack (args, side, "o", &json);
            break;
        case 1:
            flux_plugin_arg_unpack (args, side, "{s?o}", k[0], &json);
            break;
        case 2:
            flux_plugin_arg_unpack (args, side, "{s?{s?o}}", k[0], k[1], &json);
            break;
        case 3:
            flux_plugin_arg_unpack (args, side, "{s?{s?{s?o}}}", k[0], k[1], k[2], &json);
            break;
        case 4:
            flux_plugin_arg_unpack (args, side, "{s?{s?{s?{s?o}}}}",
                                    k[0], k[1], k[2], k[3], &json);
            break;
        case 5:
            flux_plugin_arg_unpack (args, side, "{s?{s?{s?{s?{s?o}}}}}",
                                    k[0], k[1], k[2], k[3], k[4], &json);
            break;
        case 6:
            flux_plugin_arg_unpack (args, side, "{s?{s?{s?{s?{s?{s?o}}}}}}",
                                    k[0], k[1], k[2], k[3], k[4], k[5], &json);
            break;
    }
    return json;
}

void killbot_arg_find_siblings (flux_plugin_arg_t *args, int side, const char *const *p,
                                const char *const *k, void **v, int count)
{
    if (count == 3)
        flux_plugin_arg_unpack (args, side, "{s?{s?{s?{s?o s?o s?o}}}}", p[0], p[1], p[2],
                                k[0], &v[0], k[1], &v[1], k[2], &v[2]);
    else if (count == 6)
        flux_plugin_arg_unpack (args, side, "{s?{s?{s?{s?o s?o s?o s?o s?o s?o}}}}",
                                p[0], p[1], p[2],
                                k[0], &v[0], k[1], &v[1], k[2], &v[2],
                                k[3], &v[3], k[4], &v[4], k[5], &v[5]);
}

int killbot_arg_put (flux_plugin_arg_t *args, int side, const char *key, void *json)
{
    return flux_plugin_arg_pack (args, side, "{s:O}", key, json);
}

int killbot_error (flux_plugin_t *p, flux_plugin_arg_t *args, const char *text)
{
    return flux_jobtap_error (p, args, "%s", text);
}

int killbot_log (flux_t *h, int level, const char *text)
{
    return flux_log (h, level, "killbot: %s", text);
}

int killbot_post (flux_plugin_t *p, uint64_t id, const char *name, void *json)
{
    return flux_jobtap_event_post_pack (p, id, name, "O", json);
}

int killbot_raise (flux_plugin_t *p, uint64_t id, const char *type, int severity, const char *note)
{
    return flux_jobtap_raise_exception (p, id, type, severity, "%s", note);
}

int killbot_update_jobspec (flux_plugin_t *p, void *json)
{
    return flux_jobtap_jobspec_update_pack (p, "O", json);
}
