// Prints its pid, and then the number and value of each signal that it receives.
// Usage: print_signals [own-group]
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

int main(int argc, char **argv) {
  (void)argv;
  sigset_t signals;
  sigfillset(&signals);
  sigprocmask(SIG_BLOCK, &signals, NULL);
  if (argc > 1 && setpgid(0, 0) != 0) return 1;
  setlinebuf(stdout);
  printf("%d\n", getpid());
  for (;;) {
    siginfo_t info;
    if (sigwaitinfo(&signals, &info) < 0) continue;
    printf("%d %d\n", info.si_signo, info.si_code == SI_QUEUE ? info.si_value.sival_int : 0);
  }
}
