/* A server with nothing to do: idle_server WORKERS THREADS CONNECTIONS
 *
 * It prints its port, answers one byte on each of CONNECTIONS and keeps them open, and prints "up".
 * At SIGTERM the first process prints "down". */
#include <arpa/inet.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static void stop(int number) { _exit(write(1, "down\n", 5) == 5 ? 0 : number); }

static void *sleep_for_ever(void *unused) {
  for (;;) pause();
  return unused;
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
  socklen_t length = sizeof address;
  /* A close resets the connection, so that no run leaves sockets for the next to list. */
  struct linger reset = {.l_onoff = 1, .l_linger = 0};
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  if (setsockopt(listener, SOL_SOCKET, SO_LINGER, &reset, sizeof reset) ||
      bind(listener, (struct sockaddr *)&address, length) || listen(listener, 4096) ||
      getsockname(listener, (struct sockaddr *)&address, &length))
    return 1;
  dprintf(1, "%d\n", ntohs(address.sin_port));

  for (int worker = 0; worker < atoi(argv[1]); worker++)
    if (fork() == 0) sleep_for_ever(NULL);
  signal(SIGTERM, stop);
  for (int thread = 0; thread < atoi(argv[2]); thread++) {
    pthread_t id;
    if (pthread_create(&id, NULL, sleep_for_ever, NULL)) return 1;
  }
  for (int connection = 0; connection < atoi(argv[3]); connection++) {
    char byte;
    int client = accept(listener, NULL, NULL);
    if (read(client, &byte, 1) != 1 || write(client, &byte, 1) != 1) return 1;
  }
  dprintf(1, "up\n");
  sleep_for_ever(NULL);
}
