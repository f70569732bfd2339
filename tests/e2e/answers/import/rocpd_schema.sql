-- The columns of rocpd's schema 3 that `prof` reads. A dollar sign stands for the process's UUID.
CREATE TABLE rocpd_string$ (id INTEGER PRIMARY KEY, string);
CREATE TABLE rocpd_info_node$ (id INTEGER PRIMARY KEY, hostname);
CREATE TABLE rocpd_info_process$ (id INTEGER PRIMARY KEY, nid, pid, command, environment);
CREATE TABLE rocpd_info_thread$ (id INTEGER PRIMARY KEY, tid);
CREATE TABLE rocpd_info_agent$ (id INTEGER PRIMARY KEY, type, logical_index, name, product_name, extdata);
CREATE TABLE rocpd_info_pmc$ (id INTEGER PRIMARY KEY, name);
CREATE TABLE rocpd_info_kernel_symbol$ (id INTEGER PRIMARY KEY, kernel_name, display_name,
    arch_vgpr_count, accum_vgpr_count, sgpr_count);
CREATE TABLE rocpd_track$ (id INTEGER PRIMARY KEY, tid);
CREATE TABLE rocpd_event$ (id INTEGER PRIMARY KEY, category_id, stack_id, extdata);
CREATE TABLE rocpd_pmc_event$ (id INTEGER PRIMARY KEY, event_id, pmc_id, value REAL);
CREATE TABLE rocpd_region$ (id INTEGER PRIMARY KEY, tid, start, end, name_id, event_id);
CREATE TABLE rocpd_sample$ (id INTEGER PRIMARY KEY, track_id, timestamp, event_id);
CREATE TABLE rocpd_kernel_dispatch$ (id INTEGER PRIMARY KEY, tid, agent_id, kernel_id, dispatch_id,
    queue_id, start, end, event_id, group_segment_size, private_segment_size, workgroup_size_x,
    workgroup_size_y, workgroup_size_z, grid_size_x, grid_size_y, grid_size_z);
CREATE TABLE rocpd_memory_copy$ (id INTEGER PRIMARY KEY, tid, start, end, name_id, src_agent_id,
    dst_agent_id, size, stream_id, event_id);
CREATE TABLE rocpd_memory_allocate$ (id INTEGER PRIMARY KEY);
