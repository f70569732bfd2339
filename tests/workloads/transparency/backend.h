/* What program.c needs from a GPU API. Each backend is a shared library. */
#ifndef BACKEND_H
#define BACKEND_H
#ifdef __cplusplus
extern "C" {
#endif

void backend_open(void);
/* Submits `count` kernels to the device, and does not wait. Any thread may call it, as backend_wait. */
void backend_launch(int count);
void backend_wait(void);
/* Releases everything. */
void backend_close(void);

#ifdef __cplusplus
}
#endif
#endif
