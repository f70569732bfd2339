// Makes ROCr look like the releases after 7.2, which no distribution has. One copy of this tool is loaded before
// prof's plugins and adds functions to the AMD extension table. A second copy, after them, sends the program's
// hsa_queue_create through the new function that FUTURE_ROCR names:
//   descriptor   hsa_amd_queue_create, with a high priority and a mask of compute units
//   counted      hsa_amd_counted_queue_acquire, whose handles share one hardware queue
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>
#include <string.h>

#include "check.h"

struct table { uint32_t major, bytes, step, reserved; void *slots[]; };
struct api_table { uint32_t header[4]; struct table *core, *extension; };
enum { QUEUE_CREATE = 7, QUEUE_DESTROY = 9 };
enum { COUNTED_ACQUIRE = 76, COUNTED_RELEASE = 77, DESCRIPTOR_CREATE = 86, ORIGINAL_TABLE = 255 };
enum { IS_EXTENDED = 0x7e57, HANDLE_BYTES = 4096 };

typedef void error_callback_t(hsa_status_t, hsa_queue_t *, void *);
typedef struct {
    uint16_t version, flags;
    uint8_t engine, reserved_header[3];
    uint32_t size_bytes, priority;
    error_callback_t *on_error;
    void *data;
    hsa_queue_t *queue;
    const uint32_t *mask;
    uint32_t type, scratch_bytes, mask_bits, reserved[9];
} descriptor_t;

static __typeof__(hsa_queue_create) *rocr_create;
static struct table *extended;

static hsa_status_t create_from_descriptors(hsa_agent_t agent, descriptor_t *descriptors, uint32_t count) {
    for (descriptor_t *it = descriptors; it < descriptors + count; it++)
        OK(rocr_create(agent, it->size_bytes / 64, it->type, it->on_error, it->data, it->scratch_bytes, UINT32_MAX, &it->queue));
    return HSA_STATUS_SUCCESS;
}

// As in ROCr, a handle is a copy of the queue's public structure, which ends in a pointer to the real queue.
static hsa_status_t acquire_counted(hsa_agent_t agent, hsa_queue_t **handle) {
    static hsa_queue_t *hardware_queue;
    if (!hardware_queue) OK(rocr_create(agent, 1024, HSA_QUEUE_TYPE_MULTI, NULL, NULL, UINT32_MAX, UINT32_MAX, &hardware_queue));
    EXPECT(*handle = aligned_alloc(HANDLE_BYTES, HANDLE_BYTES));
    memcpy(*handle, hardware_queue, HANDLE_BYTES);
    return HSA_STATUS_SUCCESS;
}

// The handle is not freed, so that a later use of it fails every time.
static hsa_status_t release_counted(hsa_queue_t *handle) {
    memset(handle, 0, HANDLE_BYTES);
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t create_with_descriptor(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, error_callback_t *on_error,
                                           void *data, uint32_t scratch_bytes, uint32_t lds_bytes, hsa_queue_t **queue) {
    (void)lds_bytes;
    const uint32_t mask = 0x0f;
    descriptor_t descriptor = {.version = 1, .size_bytes = size * 64, .priority = HSA_AMD_QUEUE_PRIORITY_HIGH, .on_error = on_error,
                               .data = data, .mask = &mask, .type = type, .scratch_bytes = scratch_bytes, .mask_bits = 32};
    OK(((__typeof__(create_from_descriptors) *)extended->slots[DESCRIPTOR_CREATE])(agent, &descriptor, 1));
    EXPECT(descriptor.on_error == on_error && descriptor.data == data);
    *queue = descriptor.queue;
    return HSA_STATUS_SUCCESS;
}

static hsa_status_t create_counted(hsa_agent_t agent, uint32_t size, hsa_queue_type32_t type, error_callback_t *on_error,
                                   void *data, uint32_t scratch_bytes, uint32_t lds_bytes, hsa_queue_t **queue) {
    (void)size, (void)type, (void)on_error, (void)data, (void)scratch_bytes, (void)lds_bytes;
    return ((__typeof__(acquire_counted) *)extended->slots[COUNTED_ACQUIRE])(agent, queue);
}

static void extend_table(struct api_table *table) {
    EXPECT(extended = calloc(1, sizeof *extended + (ORIGINAL_TABLE + 1) * sizeof(void *)));
    memcpy(extended, table->extension, table->extension->bytes);
    extended->bytes = sizeof *extended + (DESCRIPTOR_CREATE + 1) * sizeof(void *);
    extended->reserved = IS_EXTENDED;
    extended->slots[COUNTED_ACQUIRE] = acquire_counted;
    extended->slots[COUNTED_RELEASE] = release_counted;
    extended->slots[DESCRIPTOR_CREATE] = create_from_descriptors;
    extended->slots[ORIGINAL_TABLE] = table->extension;
    rocr_create = table->core->slots[QUEUE_CREATE];
    table->extension = extended;
}

// ROCr's exported functions call through its own table, so the plugins' hooks are copied there.
static void redirect_queue_creation(struct api_table *table) {
    extended = table->extension;
    table->extension = extended->slots[ORIGINAL_TABLE];
    memcpy(table->extension->slots, extended->slots, table->extension->bytes - sizeof *extended);
    const char *mode = getenv("FUTURE_ROCR");
    if (mode && !strcmp(mode, "counted")) {
        table->core->slots[QUEUE_CREATE] = create_counted;
        table->core->slots[QUEUE_DESTROY] = extended->slots[COUNTED_RELEASE];
    } else {
        table->core->slots[QUEUE_CREATE] = create_with_descriptor;
    }
}

bool OnLoad(struct api_table *table) {
    if (table->extension->reserved == IS_EXTENDED) redirect_queue_creation(table);
    else extend_table(table);
    return true;
}
