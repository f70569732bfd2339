// A library that has nothing to do with HSA, and calls its own function named OnLoad.
#include <stdio.h>

__attribute__((noinline)) int OnLoad(int value) { return value + 1; }

__attribute__((constructor)) static void start(void) { printf("OnLoad gave %d\n", OnLoad(41)); }
