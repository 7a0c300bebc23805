// A runtime that keeps the last launch, for a test to read.
#include <string.h>

int launches;
unsigned blocks;
char arguments[512];
// The one address that is not on the device.
void *on_cpu;

int rtKernelLaunch(const void *kernel, unsigned count, const void *given, unsigned size) {
  launches++;
  blocks = count;
  memcpy(arguments, given, size);
  return 0;
}

int aclrtPointerGetAttributes(const void *address, int *on_device) {
  *on_device = address != on_cpu;
  return 0;
}

int rtGetC2cCtrlAddr(void) { return 0; }
int rtStreamSynchronize(void) { return 0; }
int MsprofRegisterCallback(void) { return 0; }
