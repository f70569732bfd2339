// The simulator reads each kernel's duration from its name.
kernel void short_50us(global int *p) { p[__builtin_amdgcn_workitem_id_x()] = 1; }
kernel void long_2000us(global int *p) { p[__builtin_amdgcn_workitem_id_x()] = 2; }
kernel void empty(void) {}
kernel void nccl_300000us(void) {}
kernel void short_untimed_50us(void) {}
