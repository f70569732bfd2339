/* A user's own Kokkos tool. It prints what it is told, listens to only some labels, and wants fences. */
#include <stdint.h>
#include <stdio.h>

typedef struct { char name[64]; } Space;

void kokkosp_init_library(void) { puts("tool: init"); }
void kokkosp_finalize_library(void) { puts("tool: finalize"); }
void kokkosp_push_profile_region(const char *label) { printf("tool: region %s\n", label); }
void kokkosp_end_parallel_for(uint64_t id) { printf("tool: end %lu\n", id); }

void kokkosp_begin_parallel_for(const char *label, uint32_t device, uint64_t *id) {
    static uint64_t last = 700;
    *id = ++last;
    printf("tool: for %s on %u\n", label, device);
}

void kokkosp_begin_deep_copy(Space to, const char *to_label, const void *target, Space from, const char *from_label,
                             const void *source, uint64_t bytes) {
    printf("tool: copy %s %s from %s %s, %lu bytes, %d\n", to.name, to_label, from.name, from_label, bytes, target == source);
}
