/* A service that costs next to nothing. It says "down" to show that it was asked, not killed. */
#include <signal.h>
#include <unistd.h>

static void stop(int number) { _exit(write(1, "down\n", 5) == 5 ? 0 : number); }

int main(void) {
  signal(SIGTERM, stop);
  if (write(1, "up\n", 3) != 3) return 1;
  sleep(300);
  return 1;
}
