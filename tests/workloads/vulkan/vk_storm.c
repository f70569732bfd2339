/* vk_storm FRAMES DISPATCHES SPINS [OPTION...]: records, submits and waits for FRAMES command buffers of
 * DISPATCHES dispatches each, and prints one JSON line. Options:
 *   stamps        it times each dispatch with two timestamps of its own
 *   once          it says that each buffer is submitted only once
 *   progress      after each wait it prints how many dispatches have ended
 *   old           it asks for Vulkan 1.0, where the clocks cannot be calibrated
 *   idle, poll    it learns of the last frame's end by vkQueueWaitIdle, or by polling the fence
 *   sleep         it never learns of it, and sleeps for 300 ms
 *   kill, abort   how it ends */
#include "vk_common.h"
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static char **options;

static int has(const char *option) {
    for (char **given = options; *given; given++)
        if (!strcmp(*given, option)) return 1;
    return 0;
}

int main(int argc, char **argv) {
    if (argc < 4) return 2;
    uint32_t frames = atoi(argv[1]), n = atoi(argv[2]), spins = atoi(argv[3]);
    options = argv + 4;
    int stamps = has("stamps"), progress = has("progress");
    VkCommandBufferUsageFlags flags = has("once") ? VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT : 0;
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    open_device(has("old") ? VK_API_VERSION_1_0 : VK_API_VERSION_1_1, NULL);
    make_bump();
    VkQueryPool queries = make_queries(VK_QUERY_TYPE_TIMESTAMP, 2 * n, 0);
    uint64_t *ticks = calloc(2 * n, sizeof *ticks), own_ticks = 0;
    VkCommandBuffer commands = end(begin(0, NULL));
    if (!ticks) return 2;

    uint64_t loop = 0;
    for (uint32_t frame = 0; frame < frames; frame++) {
        if (frame <= 1) loop = now_ns(); /* the first frame compiles the shader */
        MUST(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){INFO(COMMAND_BUFFER_BEGIN_INFO, .flags = flags)}));
        if (stamps) vkCmdResetQueryPool(commands, queries, 0, 2 * n);
        bind_bump(commands, spins);
        for (uint32_t i = 0; i < n; i++) {
            if (stamps) vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, 2 * i);
            vkCmdDispatch(commands, 1, 1, 1);
            if (stamps) vkCmdWriteTimestamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, queries, 2 * i + 1);
        }
        end(commands);
        if (frame + 1 == frames && (has("idle") || has("poll") || has("sleep"))) {
            submit(1, &commands, has("poll") ? fence : VK_NULL_HANDLE);
            if (has("idle")) MUST(vkQueueWaitIdle(queue));
            while (has("poll") && vkGetFenceStatus(device, fence) == VK_NOT_READY) {}
            while (has("sleep") && *count < frames * n) usleep(1000);
            if (has("sleep")) usleep(300000);
        } else {
            run(1, &commands);
        }
        if (progress) dprintf(1, "%u\n", (frame + 1) * n);
        if (!stamps) continue;
        MUST(vkGetQueryPoolResults(device, queries, 0, 2 * n, 2 * n * sizeof *ticks, ticks, sizeof *ticks,
                                   VK_QUERY_RESULT_64_BIT | VK_QUERY_RESULT_WAIT_BIT));
        for (uint32_t i = 0; i < n; i++) own_ticks += ticks[2 * i + 1] - ticks[2 * i];
    }
    loop = now_ns() - loop;

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    int ok = *count == frames * n, sees_additions = vkGetDeviceProcAddr(device, "vkGetCalibratedTimestampsEXT") ||
                                                   vkGetDeviceProcAddr(device, "vkResetQueryPoolEXT");
    printf("{\"device\":\"%s\",\"ok\":%s,\"kernels\":%u,\"loop_ns\":%lu,\"kernel_ns\":%.0f,\"peak_rss_kb\":%ld,"
           "\"sees_additions\":%d}\n", properties.deviceName, ok ? "true" : "false", frames * n, loop,
           own_ticks * (double)properties.limits.timestampPeriod, usage.ru_maxrss, sees_additions);
    fflush(stdout);
    free(ticks);
    if (has("kill")) raise(SIGKILL);
    if (has("abort")) abort();
    if (has("sleep")) return !ok;
    vkDestroyQueryPool(device, queries, NULL);
    close_device();
    return !ok;
}
