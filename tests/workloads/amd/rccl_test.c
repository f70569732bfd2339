// All-reduces between two GPUs with RCCL. No headers are needed for so little.
#include <stddef.h>

#include "check.h"

int hipSetDevice(int device);
int hipMalloc(void **memory, size_t bytes);
int hipStreamCreate(void **stream);
int hipStreamSynchronize(void *stream);
int ncclCommInitAll(void **communicators, int count, const int *devices);
int ncclCommDestroy(void *communicator);
int ncclGroupStart(void);
int ncclGroupEnd(void);
int ncclAllReduce(const void *input, void *output, size_t count, int type, int operation, void *communicator, void *stream);

int main(void) {
    enum { GPU_COUNT = 2, ELEMENT_COUNT = 1 << 16, FLOAT = 7, SUM = 0 };
    void *communicators[GPU_COUNT], *streams[GPU_COUNT], *buffers[GPU_COUNT];
    OK(ncclCommInitAll(communicators, GPU_COUNT, NULL));
    for (int gpu = 0; gpu < GPU_COUNT; gpu++) {
        OK(hipSetDevice(gpu));
        OK(hipStreamCreate(&streams[gpu]));
        OK(hipMalloc(&buffers[gpu], ELEMENT_COUNT * sizeof(float)));
    }
    for (int round = 0; round < 5; round++) {
        OK(ncclGroupStart());
        for (int gpu = 0; gpu < GPU_COUNT; gpu++)
            OK(ncclAllReduce(buffers[gpu], buffers[gpu], ELEMENT_COUNT, FLOAT, SUM, communicators[gpu], streams[gpu]));
        OK(ncclGroupEnd());
    }
    for (int gpu = 0; gpu < GPU_COUNT; gpu++) OK(hipStreamSynchronize(streams[gpu]));
    for (int gpu = 0; gpu < GPU_COUNT; gpu++) OK(ncclCommDestroy(communicators[gpu]));
}
