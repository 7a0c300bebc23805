// What a launcher needs to ask whether an address is on the device. torch_npu's own headers declare it too.
#pragma once

typedef int aclError;
enum { ACL_SUCCESS, ACL_MEM_LOCATION_TYPE_DEVICE };
struct aclrtPtrAttributes { struct { int type; } location; };
extern "C" int aclrtPointerGetAttributes(...);
