#version 450
// Adds 1 to a counter, after `spins` turns of a loop that cannot be left out.
layout(local_size_x = 1) in;
layout(binding = 0) buffer Counter { uint count; };
layout(push_constant) uniform Work { uint spins; };

void main() {
    uint odd = count | 1u;
    for (uint turn = 0u; turn < spins; turn++) odd = odd * odd + 2u * turn;
    atomicAdd(count, odd & 1u);
}
