#version 450
// Adds a specialization constant to the counter.
layout(local_size_x = 1) in;
layout(binding = 0) buffer Counter { uint count; };
layout(constant_id = 0) const uint INCREMENT = 10u;
layout(constant_id = 1) const uint SCALE = 1u;

void main() { atomicAdd(count, INCREMENT * SCALE); }
