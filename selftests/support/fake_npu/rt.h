// Stands in for CANN's runtime and profiler headers: just the names that triton-ascend's helper and launcher use.
#pragma once
#include <cstdint>
#include <cstring>

typedef int rtError_t;
typedef void *rtStream_t;
enum rtMemcpyKind_t { RT_MEMCPY_HOST_TO_DEVICE, RT_MEMCPY_DEVICE_TO_HOST };
enum rtLimitType_t {
  RT_LIMIT_TYPE_LOW_POWER_TIMEOUT,
  RT_LIMIT_TYPE_SIMT_WARP_STACK_SIZE,
  RT_LIMIT_TYPE_SIMT_DVG_WARP_STACK_SIZE,
  RT_LIMIT_TYPE_STACK_SIZE,
};
enum { RT_ERROR_NONE, RT_MEMORY_HBM, RT_MEMORY_HOST, RT_DEV_BINARY_MAGIC_ELF, RT_DEV_BINARY_MAGIC_ELF_AIVEC };
enum {
  MSPROF_REPORT_NODE_LEVEL, MSPROF_REPORT_NODE_LAUNCH_TYPE, MSPROF_REPORT_NODE_BASIC_INFO_TYPE,
  MSPROF_REPORT_NODE_CONTEXT_ID_INFO_TYPE, MSPROF_REPORT_NODE_TENSOR_INFO_TYPE, MSPROF_GE_TASK_TYPE_AIV,
  MSPROF_GE_TASK_TYPE_AI_CORE, MSPROF_GE_TENSOR_TYPE_INPUT, MSPROF_GE_TENSOR_TYPE_OUTPUT,
  MSPROF_GE_TENSOR_DATA_NUM, MSPROF_GE_TENSOR_DATA_SHAPE_LEN, MSPROF_ADDTIONAL_INFO_DATA_LENGTH,
};

struct rtDevBinary_t { uint32_t magic, version; const void *data; uint64_t length; };
struct MsprofRecord { uint64_t level, magicNumber, type, threadId, timeStamp; };
struct MsprofApi : MsprofRecord { uint64_t reserve, beginTime, endTime, itemId; };
struct MsprofAdditionalInfo : MsprofRecord { char data[1024]; };
struct MsprofCompactInfo : MsprofRecord { struct { struct { uint64_t opName, opType, taskType, blockDim; } nodeBasicInfo; } data; };
struct MsprofCommandHandle { uint64_t type, profSwitch; };
struct MsprofContextIdInfo { uint64_t opName, ctxIdNum, ctxIds[8]; };
struct MsprofTensorInfo { uint64_t opName, tensorNum; struct { uint32_t tensorType, format, dataType, shape[16]; } tensorData[16]; };

extern "C" {
int rtSetDevice(...), rtDevBinaryRegister(...), rtFunctionRegister(...), rtGetSocVersion(...), rtGetAiCoreCount(...);
int rtStreamCreate(...), rtStreamDestroy(...), rtStreamSynchronize(...), rtDeviceSetLimit(...);
int rtMalloc(...), rtMallocHost(...), rtFree(...), rtFreeHost(...), rtMemcpy(...);
int rtGetC2cCtrlAddr(...), rtKernelLaunch(...);
int MsprofGetHashId(...), MsprofReportCompactInfo(...), MsprofReportAdditionalInfo(...);
}
