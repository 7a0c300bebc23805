; The functions of CANN's runtime that we provide: one device, whose memory is the host's and whose streams are always
; idle, since every operator and every launch has ended when its call returns.
; They are native, because torch_npu calls them while it holds locks, and after Python has ended.

declare i32 @posix_memalign(ptr, i64, i64)
declare void @free(ptr)
declare ptr @calloc(i64, i64)
declare ptr @memmove(ptr, ptr, i64)
declare ptr @memset(ptr, i32, i64)
declare i32 @clock_gettime(i32, ptr)

; Python fills these in. `capabilities` are the cube cores, the vector cores and the bytes of L2.
@chip = global [64 x i8] zeroinitializer
@capabilities = global [3 x i64] zeroinitializer
@memory = global i64 0

@selected = internal global i1 false
@used = internal global i64 0
@handles = internal global i64 4096
@disable = internal constant [8 x i8] c"disable\00"

; --- The device

define ptr @aclrtGetSocName() {
  ret ptr @chip
}

define i32 @aclrtGetDeviceCount(ptr %count) {
  store i32 1, ptr %count
  ret i32 0
}

; It fails until a device is set. Only then does torch_npu set one, and so learn whose cache it may empty.
define i32 @aclrtGetDevice(ptr %device) {
  %set = load i1, ptr @selected
  br i1 %set, label %answer, label %refuse
answer:
  store i32 0, ptr %device
  ret i32 0
refuse:
  ; ACL_ERROR_RT_CONTEXT_NULL
  ret i32 107002
}

define i32 @aclrtSetDevice(i32 %device) {
  %ours = icmp eq i32 %device, 0
  br i1 %ours, label %select, label %refuse
select:
  store i1 true, ptr @selected
  ret i32 0
refuse:
  ; ACL_ERROR_RT_INVALID_DEVICEID
  ret i32 107001
}

define i32 @aclrtGetCurrentContext(ptr %context) {
  store ptr @chip, ptr %context
  ret i32 0
}

define i32 @aclGetDeviceCapability(i32 %device, i32 %kind, ptr %value) {
  %known = icmp ult i32 %kind, 3
  br i1 %known, label %answer, label %refuse
answer:
  %place = getelementptr i64, ptr @capabilities, i32 %kind
  %figure = load i64, ptr %place
  store i64 %figure, ptr %value
  ret i32 0
refuse:
  ; ACL_ERROR_RT_FEATURE_NOT_SUPPORT
  ret i32 207000
}

; The kinds are cube cores and vector cores. Nothing can lower a limit.
define i32 @aclrtGetDeviceResLimit(i32 %device, i32 %kind, ptr %value) {
  %whole = alloca i64
  store i64 0, ptr %whole
  %status = call i32 @aclGetDeviceCapability(i32 %device, i32 %kind, ptr %whole)
  %figure = load i64, ptr %whole
  %narrow = trunc i64 %figure to i32
  store i32 %narrow, ptr %value
  ret i32 %status
}

; torch_npu asks only whether operators are compiled just in time, and none is.
define i64 @aclGetCompileoptSize(i32 %option) {
  ret i64 8
}

define i32 @aclGetCompileopt(i32 %option, ptr %value, i64 %length) {
  call ptr @memmove(ptr %value, ptr @disable, i64 8)
  ret i32 0
}

; --- Memory. Each block's size lies in the 512 bytes before it, which also keep its alignment.

define internal i32 @allocate(ptr %result, i64 %size) {
  %slot = alloca ptr
  %whole = add i64 %size, 512
  %error = call i32 @posix_memalign(ptr %slot, i64 512, i64 %whole)
  %failed = icmp ne i32 %error, 0
  br i1 %failed, label %full, label %done
done:
  %start = load ptr, ptr %slot
  store i64 %size, ptr %start
  %block = getelementptr i8, ptr %start, i64 512
  store ptr %block, ptr %result
  ret i32 0
full:
  ; ACL_ERROR_RT_MEMORY_ALLOCATION
  ret i32 207001
}

define i32 @aclrtMallocHost(ptr %result, i64 %size) {
  %status = call i32 @allocate(ptr %result, i64 %size)
  ret i32 %status
}

define i32 @aclrtFreeHost(ptr %block) {
  %start = getelementptr i8, ptr %block, i64 -512
  call void @free(ptr %start)
  ret i32 0
}

define i32 @aclrtMalloc(ptr %result, i64 %size, i32 %policy) {
  %status = call i32 @allocate(ptr %result, i64 %size)
  %done = icmp eq i32 %status, 0
  %taken = select i1 %done, i64 %size, i64 0
  atomicrmw add ptr @used, i64 %taken monotonic
  ret i32 %status
}

define i32 @aclrtMallocAlign32(ptr %result, i64 %size, i32 %policy) {
  %status = call i32 @aclrtMalloc(ptr %result, i64 %size, i32 %policy)
  ret i32 %status
}

define i32 @aclrtFree(ptr %block) {
  %start = getelementptr i8, ptr %block, i64 -512
  %size = load i64, ptr %start
  atomicrmw sub ptr @used, i64 %size monotonic
  call void @free(ptr %start)
  ret i32 0
}

define i32 @aclrtGetMemInfo(i32 %kind, ptr %free, ptr %total) {
  %all = load i64, ptr @memory
  %taken = load i64, ptr @used
  %left = sub i64 %all, %taken
  %exceeded = icmp slt i64 %left, 0
  %answer = select i1 %exceeded, i64 0, i64 %left
  store i64 %answer, ptr %free
  store i64 %all, ptr %total
  ret i32 0
}

define i32 @aclrtMemcpy(ptr %to, i64 %room, ptr %from, i64 %size, i32 %kind) {
  %fits = icmp ule i64 %size, %room
  br i1 %fits, label %copy, label %refuse
copy:
  call ptr @memmove(ptr %to, ptr %from, i64 %size)
  ret i32 0
refuse:
  ; ACL_ERROR_RT_PARAM_INVALID
  ret i32 107000
}

define i32 @aclrtMemcpyAsync(ptr %to, i64 %room, ptr %from, i64 %size, i32 %kind, ptr %stream) {
  %status = call i32 @aclrtMemcpy(ptr %to, i64 %room, ptr %from, i64 %size, i32 %kind)
  ret i32 %status
}

define i32 @aclrtMemset(ptr %to, i64 %room, i32 %value, i64 %size) {
  %fits = icmp ule i64 %size, %room
  br i1 %fits, label %fill, label %refuse
fill:
  call ptr @memset(ptr %to, i32 %value, i64 %size)
  ret i32 0
refuse:
  ret i32 107000
}

; --- Streams are numbers. An event is the time at which it was recorded.

define i32 @aclrtCreateStream(ptr %stream) {
  %number = atomicrmw add ptr @handles, i64 16 monotonic
  store i64 %number, ptr %stream
  ret i32 0
}

define i32 @aclrtCreateStreamWithConfig(ptr %stream, i32 %priority, i32 %flags) {
  %status = call i32 @aclrtCreateStream(ptr %stream)
  ret i32 %status
}

define i32 @aclrtStreamQuery(ptr %stream, ptr %status) {
  ; ACL_STREAM_STATUS_COMPLETE
  store i32 0, ptr %status
  ret i32 0
}

; No capture of a graph can begin, so none is under way.
define i32 @aclmdlRICaptureGetInfo(ptr %stream, ptr %status, ptr %graph) {
  store i32 0, ptr %status
  ret i32 0
}

define i32 @aclrtCreateEventWithFlag(ptr %event, i32 %flags) {
  %time = call ptr @calloc(i64 2, i64 8)
  store ptr %time, ptr %event
  ret i32 0
}

define i32 @aclrtCreateEventExWithFlag(ptr %event, i32 %flags) {
  %status = call i32 @aclrtCreateEventWithFlag(ptr %event, i32 %flags)
  ret i32 %status
}

define i32 @aclrtDestroyEvent(ptr %event) {
  call void @free(ptr %event)
  ret i32 0
}

define i32 @aclrtRecordEvent(ptr %event, ptr %stream) {
  ; CLOCK_MONOTONIC
  %status = call i32 @clock_gettime(i32 1, ptr %event)
  ret i32 %status
}

define i32 @aclrtQueryEventStatus(ptr %event, ptr %status) {
  ; ACL_EVENT_RECORDED_STATUS_COMPLETE
  store i32 1, ptr %status
  ret i32 0
}

define i32 @aclrtQueryEventWaitStatus(ptr %event, ptr %status) {
  ; ACL_EVENT_WAIT_STATUS_COMPLETE
  store i32 0, ptr %status
  ret i32 0
}

define internal double @milliseconds(ptr %event) {
  %seconds = load i64, ptr %event
  %place = getelementptr i64, ptr %event, i64 1
  %fraction = load i64, ptr %place
  %scaled = mul i64 %seconds, 1000000000
  %nanoseconds = add i64 %scaled, %fraction
  %real = sitofp i64 %nanoseconds to double
  %result = fdiv double %real, 1.0e6
  ret double %result
}

define i32 @aclrtEventElapsedTime(ptr %result, ptr %start, ptr %end) {
  %from = call double @milliseconds(ptr %start)
  %to = call double @milliseconds(ptr %end)
  %span = fsub double %to, %from
  %narrow = fptrunc double %span to float
  store float %narrow, ptr %result
  ret i32 0
}

; What `libraries.py` gives to the functions that have nothing to do on such a device.
define i32 @nothing_to_do() {
  ret i32 0
}

; The options concern CANN's operators, which never run, but torch_npu reads back what it has set.
@options = internal global [256 x i64] zeroinitializer

define internal ptr @option(i32 %number) {
  %index = and i32 %number, 255
  %place = getelementptr i64, ptr @options, i32 %index
  ret ptr %place
}

define i32 @aclrtSetSysParamOpt(i32 %number, i64 %value) {
  %place = call ptr @option(i32 %number)
  store i64 %value, ptr %place
  ret i32 0
}

define i32 @aclrtGetSysParamOpt(i32 %number, ptr %result) {
  %place = call ptr @option(i32 %number)
  %value = load i64, ptr %place
  store i64 %value, ptr %result
  ret i32 0
}
