/* The least that an init can do, as the limit to measure against: least_init -- PROGRAM [ARG]... */
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
  sigset_t all, before;
  sigfillset(&all);
  sigprocmask(SIG_BLOCK, &all, &before);
  pid_t command = argc > 2 ? fork() : -1;
  if (command < 0) return 125;
  if (command == 0) {
    sigprocmask(SIG_SETMASK, &before, 0);
    execv(argv[2], argv + 2);
    _exit(127);
  }
  for (;;) {
    int status, received = sigwaitinfo(&all, 0);
    if (received == SIGCHLD) {
      for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;)
        if (ended == command)
          return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    } else if (received > 0) {
      kill(command, received);
    }
  }
}
