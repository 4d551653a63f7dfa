#ifndef HOSTS_STD_MUTEX_H
#define HOSTS_STD_MUTEX_H

#ifdef __cplusplus
extern "C" {
#endif

/* Calls `action`, unless that is NULL, with a std::mutex locked. */
void std_mutex_with(void (*action)(void));

#ifdef __cplusplus
}
#endif

#endif
