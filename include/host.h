/* What the shim calls in Flux. Where Flux's headers exist they come first,
 * so that the compiler refuses any declaration here that differs.
 */
#ifndef KILLBOT_HOST_H
#define KILLBOT_HOST_H

#include <stdint.h>

#ifdef HAVE_FLUX_HEADERS
#include <flux/core.h>
#include <flux/jobtap.h>
#else
typedef struct opaque_handle flux_t;
typedef struct opaque_plugin flux_plugin_t;
typedef struct opaque_args flux_plugin_arg_t;
typedef int (*flux_plugin_init_f) (flux_plugin_t *);
#endif

int flux_log (flux_t *, int, const char *, ...);
int flux_plugin_arg_pack (flux_plugin_arg_t *, int, const char *, ...);
int flux_plugin_arg_unpack (flux_plugin_arg_t *, int, const char *, ...);
int flux_jobtap_error (flux_plugin_t *, flux_plugin_arg_t *, const char *, ...);
int flux_jobtap_event_post_pack (flux_plugin_t *, uint64_t, const char *, const char *, ...);
int flux_jobtap_jobspec_update_pack (flux_plugin_t *, const char *, ...);
int flux_jobtap_raise_exception (flux_plugin_t *, uint64_t, const char *, int, const char *, ...);

#endif
