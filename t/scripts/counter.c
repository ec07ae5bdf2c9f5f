// SPDX-License-Identifier: LGPL-3.0-only
// A program that cannot save: it counts in the file `count` until there is a file `enough`. It has
// a child and a deleted file, which must be saved with it.

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

int main (void)
{
    puts ("begun");
    fflush (stdout);
    pid_t child = fork ();
    FILE *file = child ? fopen ("count", "w") : NULL;
    char name[] = "deleted.XXXXXX";
    int deleted = mkstemp (name);
    if (write (deleted, "*", 1) != 1 || unlink (name) != 0)
        return 1;
    for (int n = 1; access ("enough", F_OK) != 0; n++) {
        if (file) {
            fprintf (file, "%d\n", n);
            fflush (file);
        }
        usleep (20000);
    }
    unsigned char kept = 0;
    if (!child)
        return pread (deleted, &kept, 1, 0) == 1 ? kept : 1;
    int status;
    while (waitpid (child, &status, 0) != child)
        ;
    printf ("the child gave %d\n", WEXITSTATUS (status));
    return 0;
}
