/* A site's priority plugin, to be loaded after killbot. A job gets the priority
 * in its attributes.system.site-priority. With -1 it gets none until the
 * request job-manager.late-priority.release {"id": ID}.
 */
#include <errno.h>
#include <flux/core.h>
#include <flux/jobtap.h>

static int on_priority (flux_plugin_t *p, const char *topic, flux_plugin_arg_t *args, void *data)
{
    int priority;

    if (flux_plugin_arg_unpack (args, FLUX_PLUGIN_ARG_IN, "{s:{s:{s:{s:i}}}}",
                                "jobspec", "attributes", "system", "site-priority", &priority) < 0)
        return 0;
    if (priority < 0)
        return flux_jobtap_priority_unavail (p, args);
    return flux_plugin_arg_pack (args, FLUX_PLUGIN_ARG_OUT, "{s:i}", "priority", priority);
}

static void on_release (flux_t *h, flux_msg_handler_t *mh, const flux_msg_t *msg, void *p)
{
    flux_jobid_t id;

    if (flux_request_unpack (msg, NULL, "{s:I}", "id", &id) < 0
        || flux_jobtap_reprioritize_job (p, id, 16) < 0)
        flux_respond_error (h, msg, errno, NULL);
    else
        flux_respond (h, msg, "{}");
}

int flux_plugin_init (flux_plugin_t *p)
{
    if (flux_plugin_set_name (p, "late-priority") < 0
        || flux_plugin_add_handler (p, "job.state.priority", on_priority, NULL) < 0)
        return -1;
    return flux_jobtap_service_register (p, "release", on_release, p);
}
