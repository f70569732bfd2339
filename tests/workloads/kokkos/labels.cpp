// Ten steps of three kernels in a region, and one in an exit handler. It prints its results and how often Kokkos fenced.
#include <Kokkos_Core.hpp>
#include <cstdio>
#include <cstdlib>

static int fences;

// These take the place of the library's own. The host's kernels have ended when they return.
namespace Kokkos {
#if KOKKOS_VERSION < 30500
void fence() { fences++; }
#else
void fence(const std::string &) { fences++; }
#endif
}

int main(int argc, char **argv) {
    Kokkos::initialize(argc, argv);
    std::atexit([] {
        Kokkos::parallel_for("at_exit", 1, [](int) {});
        Kokkos::finalize();
    });
    Kokkos::View<long *> cells("cells", 100), copy("copy", 100);
    long sum = 0;
    for (int step = 0; step < 10; step++) {
        Kokkos::Profiling::pushRegion("step");
        Kokkos::parallel_for("fill", 100, [=](int i) { cells(i) += i; });
        Kokkos::parallel_scan("prefix", 100, [=](int i, long &total, bool) { total += cells(i); });
        Kokkos::parallel_reduce("sum", 100, [=](int i, long &total) { total += cells(i); }, sum);
        Kokkos::Profiling::popRegion();
    }
    Kokkos::deep_copy(copy, cells);
    Kokkos::Profiling::markEvent("done");
    std::printf("sum %ld, %d fences\n", sum, fences);
}
