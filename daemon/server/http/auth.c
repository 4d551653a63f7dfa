#include "server/http/auth.h"

#include "server/http/token.h"

#include <stdio.h>

bool auth_has_token(struct MHD_Connection *connection)
{
    char *password = NULL;
    const char *header = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Authorization");
    if (header && strncasecmp(header, "Bearer ", strlen("Bearer ")) == 0)
        return token_matches(header + strlen("Bearer "));
    MHD_free(MHD_basic_auth_get_username_password(connection, &password));
    bool matches = token_matches(password);
    MHD_free(password);
    return matches;
}

bool auth_may_have_page(struct MHD_Connection *connection, unsigned port)
{
    char token[256], cookie[32];
    snprintf(cookie, sizeof cookie, AUTH_COOKIE, port);
    const char *given = MHD_lookup_connection_value(connection, MHD_GET_ARGUMENT_KIND, "token");
    snprintf(token, sizeof token, "%s", given ? given : "");
    for (char *space; (space = strchr(token, ' '));)
        *space = '+';
    return given ? token_matches(token)
                 : MHD_lookup_connection_value(connection, MHD_COOKIE_KIND, cookie) != NULL;
}
