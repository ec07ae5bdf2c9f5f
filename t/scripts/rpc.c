/* rpc TOPIC [JSON]: send one request and print the answer.
 * The tests poll, and Python would take fifty times as long to start.
 */
#include <errno.h>
#include <stdio.h>
#include <flux/core.h>

int main (int argc, char **argv)
{
    flux_t *h;
    flux_future_t *f;
    const char *answer;

    if (argc < 2) {
        fprintf (stderr, "usage: rpc TOPIC [JSON]\n");
        return 2;
    }
    if (!(h = flux_open (NULL, 0))
        || !(f = flux_rpc (h, argv[1], argc > 2 ? argv[2] : "{}", 0, 0))) {
        perror ("rpc");
        return 1;
    }
    if (flux_rpc_get (f, &answer) < 0) {
        fprintf (stderr, "%s: %s\n", argv[1], future_strerror (f, errno));
        return 1;
    }
    if (answer)
        puts (answer);
    return 0;
}
