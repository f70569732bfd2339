/* The Vulkan backend of ../transparency/program.c. */
#include "vk_common.h"
#include <pthread.h>

#include "../transparency/backend.h"

/* Guards the queue and the command pool. */
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

void backend_open(void) {
    open_device(VK_API_VERSION_1_1, NULL);
    make_bump();
}

void backend_launch(int dispatch_count) {
    pthread_mutex_lock(&mutex);
    VkCommandBuffer commands = begin(0, NULL);
    bind_bump(commands, 0);
    for (int i = 0; i < dispatch_count; i++) vkCmdDispatch(commands, 1, 1, 1);
    end(commands);
    submit(1, &commands, VK_NULL_HANDLE);
    pthread_mutex_unlock(&mutex);
}

void backend_wait(void) {
    pthread_mutex_lock(&mutex);
    MUST(vkQueueWaitIdle(queue));
    pthread_mutex_unlock(&mutex);
}

void backend_close(void) { close_device(); }
