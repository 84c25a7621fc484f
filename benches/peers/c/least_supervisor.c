/* A bare fork and exec, and at SIGTERM a bare kill(-1) and wait: least_supervisor COUNT PROGRAM [ARG]...
   It signals everything, so it runs only as the child of a PID namespace's first process. */
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
  if (argc < 3 || getpid() != 2) return 2;
  sigset_t term, before;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  sigprocmask(SIG_BLOCK, &term, &before);
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  for (int left = atoi(argv[1]); left > 0; left--) {
    if (fork() == 0) {
      sigprocmask(SIG_SETMASK, &before, 0);
      execv(argv[2], argv + 2);
      _exit(127);
    }
  }
  sigwaitinfo(&term, 0);
  kill(-1, SIGTERM);
  while (wait(0) > 0) {}
  return 0;
}
