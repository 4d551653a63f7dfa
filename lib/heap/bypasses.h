/* Leads calls to the hooks that would get past them, and so leave freed blocks in the profile.
 * Callers: this library's constructor, if the program's malloc is ours. */
#pragma once

void bypasses_redirect(void);
