/* Writes numbered lines of 80 bytes, then idles: lines COUNT BYTES_PER_WRITE */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { WIDTH = 80, DIGITS = 10, LARGEST_WRITE = 65536 };

int main(int argc, char **argv) {
  static char line[WIDTH], buffer[LARGEST_WRITE + WIDTH];
  if (argc != 3) return 2;
  long left = atol(argv[1]), size = atol(argv[2]), held = 0;
  if (size < WIDTH || size > LARGEST_WRITE) return 2;
  memset(line, '.', WIDTH);
  memset(line, '0', DIGITS);
  line[WIDTH - 1] = '\n';
  while (left--) {
    memcpy(buffer + held, line, WIDTH);
    held += WIDTH;
    /* Counted in place, because printf would be slower than what is measured. */
    for (char *digit = line + DIGITS - 1; ++*digit > '9'; digit--) *digit = '0';
    if (held >= size) {
      if (write(1, buffer, size) != size) return 1;
      held -= size;
      memmove(buffer, buffer + size, held);
    }
  }
  if (write(1, buffer, held) != held) return 1;
  sleep(300);
  return 1;
}
