// Stands in for libze_loader.so.1. It is compiled against Intel's headers, and hands each call to card.py.
#define _GNU_SOURCE
#include "stand_in.h"
#include <level_zero/zet_api.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum { max_words = 12 };

typedef struct {
  char name[48];
  uint64_t words[max_words], size;
} Request;

typedef struct {
  uint64_t status, words[max_words], size;
  char *data;
} Reply;

static void transfer(int card, void *data, size_t size, int sends) {
  for (ssize_t moved; size > 0; data = (char *)data + moved, size -= moved)
    if ((moved = sends ? send(card, data, size, MSG_NOSIGNAL) : read(card, data, size)) <= 0)
      abort();
}

// The reply holds until the thread's next call.
static Reply *ask(const char *name, Request request, const void *data, size_t size) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  static int card = -1;
  static __thread Reply reply;
  pthread_mutex_lock(&lock);
  if (card < 0) {
    struct sockaddr_un address = {AF_UNIX};
    strncpy(address.sun_path, getenv("STAND_IN_CARD"), sizeof address.sun_path - 1);
    card = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (connect(card, (struct sockaddr *)&address, sizeof address) != 0)
      abort();
  }
  strncpy(request.name, name, sizeof request.name - 1);
  request.size = size;
  transfer(card, &request, sizeof request, 1);
  transfer(card, (void *)data, size, 1);
  transfer(card, &reply, offsetof(Reply, data), 0);
  reply.data = realloc(reply.data, reply.size + 1);
  transfer(card, reply.data, reply.size, 0);
  reply.data[reply.size] = 0;
  pthread_mutex_unlock(&lock);
  return &reply;
}

#define SEND(data, size, ...) ask(__func__, (Request){.words = {__VA_ARGS__}}, data, size)
#define ASK(...) SEND(NULL, 0, __VA_ARGS__)
#define ID(handle) (uintptr_t)(handle)
#define SLOT(id) (id).slice, (id).subslice, (id).eu, (id).thread
#define REQUIRE(condition)                                                                                             \
  if (!(condition))                                                                                                    \
  return ask("complain", (Request){0}, #condition, strlen(#condition))->status
#define REQUIRE_TAG(structure, tag) REQUIRE(structure && structure->stype == tag && !structure->pNext)

static ze_result_t handles(const Reply *reply, uint32_t *count, void *into) {
  REQUIRE(count && (into || !*count));
  uint32_t all = reply->size / sizeof(uint64_t);
  memcpy(into, reply->data, (*count < all ? *count : all) * sizeof(uint64_t));
  *count = *count && *count < all ? *count : all;
  return reply->status;
}

static ze_result_t bytes(const Reply *reply, void *into) {
  memcpy(into, reply->data, reply->size);
  return reply->status;
}

ze_result_t zeInit(ze_init_flags_t flags) {
  const char *debugging = getenv("ZET_ENABLE_PROGRAM_DEBUGGING");
  return ASK(flags, getpid(), debugging && atoi(debugging) == 1)->status;
}

ze_result_t zeDriverGet(uint32_t *count, ze_driver_handle_t *into) { return handles(ASK(0), count, into); }

ze_result_t zeDeviceGet(ze_driver_handle_t driver, uint32_t *count, ze_device_handle_t *into) {
  return handles(ASK(ID(driver)), count, into);
}

ze_result_t zeDeviceGetSubDevices(ze_device_handle_t device, uint32_t *count, ze_device_handle_t *into) {
  return handles(ASK(ID(device)), count, into);
}

ze_result_t zeContextCreate(ze_driver_handle_t driver, const ze_context_desc_t *wanted, ze_context_handle_t *into) {
  *into = (ze_context_handle_t)driver;
  return ZE_RESULT_SUCCESS;
}

ze_result_t zeDeviceGetProperties(ze_device_handle_t device, ze_device_properties_t *into) {
  REQUIRE_TAG(into, ZE_STRUCTURE_TYPE_DEVICE_PROPERTIES);
  Reply *reply = ASK(ID(device));
  memset(&into->type, 0xcd, sizeof *into - offsetof(ze_device_properties_t, type));
  into->type = ZE_DEVICE_TYPE_GPU;
  into->vendorId = 0x8086;
  into->deviceId = reply->words[0];
  into->numSlices = reply->words[1];
  into->numSubslicesPerSlice = reply->words[2];
  into->numEUsPerSubslice = reply->words[3];
  into->numThreadsPerEU = reply->words[4];
  strcpy(into->name, reply->data);
  return reply->status;
}

ze_result_t zeDevicePciGetPropertiesExt(ze_device_handle_t device, ze_pci_ext_properties_t *into) {
  REQUIRE_TAG(into, ZE_STRUCTURE_TYPE_PCI_EXT_PROPERTIES);
  Reply *reply = ASK(ID(device));
  into->address = (ze_pci_address_ext_t){.bus = reply->words[0]};
  return reply->status;
}

ze_result_t zetDeviceGetDebugProperties(zet_device_handle_t device, zet_device_debug_properties_t *into) {
  REQUIRE_TAG(into, ZET_STRUCTURE_TYPE_DEVICE_DEBUG_PROPERTIES);
  Reply *reply = ASK(ID(device));
  into->flags = reply->words[0] ? ZET_DEVICE_DEBUG_PROPERTY_FLAG_ATTACH : 0;
  return reply->status;
}

static ze_result_t register_sets(const Reply *reply, uint32_t *count, zet_debug_regset_properties_t *into) {
  const struct {
    uint64_t type, count, size, is_writable;
  } *sets = (void *)reply->data;
  uint32_t all = reply->size / sizeof *sets;
  REQUIRE(count && (into || !*count));
  for (uint32_t index = 0; index < *count && index < all; index++) {
    REQUIRE_TAG((into + index), ZET_STRUCTURE_TYPE_DEBUG_REGSET_PROPERTIES);
    into[index].type = sets[index].type;
    into[index].version = 0;
    into[index].generalFlags =
        ZET_DEBUG_REGSET_FLAG_READABLE | (sets[index].is_writable ? ZET_DEBUG_REGSET_FLAG_WRITEABLE : 0);
    into[index].count = sets[index].count;
    into[index].byteSize = sets[index].size;
    into[index].bitSize = sets[index].size * 8;
  }
  *count = *count && *count < all ? *count : all;
  return reply->status;
}

ze_result_t zetDebugGetRegisterSetProperties(zet_device_handle_t device, uint32_t *count,
                                             zet_debug_regset_properties_t *into) {
  return register_sets(ASK(ID(device)), count, into);
}

ze_result_t zetDebugGetThreadRegisterSetProperties(zet_debug_session_handle_t session, ze_device_thread_t thread,
                                                   uint32_t *count, zet_debug_regset_properties_t *into) {
  return register_sets(ASK(ID(session), SLOT(thread)), count, into);
}

ze_result_t zetDebugAttach(zet_device_handle_t device, const zet_debug_config_t *config,
                           zet_debug_session_handle_t *into) {
  Reply *reply = ASK(ID(device), config->pid);
  *into = (zet_debug_session_handle_t)reply->words[0];
  return reply->status;
}

ze_result_t zetDebugDetach(zet_debug_session_handle_t session) { return ASK(ID(session))->status; }

// In the order of Kind in tile.py.
static const zet_debug_event_type_t event_types[] = {
    ZET_DEBUG_EVENT_TYPE_DETACHED,           ZET_DEBUG_EVENT_TYPE_PROCESS_ENTRY, ZET_DEBUG_EVENT_TYPE_PROCESS_EXIT,
    ZET_DEBUG_EVENT_TYPE_MODULE_LOAD,        ZET_DEBUG_EVENT_TYPE_MODULE_UNLOAD, ZET_DEBUG_EVENT_TYPE_THREAD_STOPPED,
    ZET_DEBUG_EVENT_TYPE_THREAD_UNAVAILABLE, ZET_DEBUG_EVENT_TYPE_PAGE_FAULT,
};

ze_result_t zetDebugReadEvent(zet_debug_session_handle_t session, uint64_t timeout, zet_debug_event_t *into) {
  Reply *reply = ASK(ID(session), timeout);
  const uint64_t *info = reply->words + 2;
  if (reply->status != ZE_RESULT_SUCCESS)
    return reply->status;
  memset(into, 0xcd, sizeof *into);
  into->type = event_types[reply->words[0]];
  into->flags = reply->words[1] ? ZET_DEBUG_EVENT_FLAG_NEED_ACK : 0;
  switch (into->type) {
  case ZET_DEBUG_EVENT_TYPE_DETACHED:
    into->info.detached.reason = info[0] ? ZET_DEBUG_DETACH_REASON_HOST_EXIT : ZET_DEBUG_DETACH_REASON_INVALID;
    break;
  case ZET_DEBUG_EVENT_TYPE_MODULE_LOAD:
  case ZET_DEBUG_EVENT_TYPE_MODULE_UNLOAD:
    into->info.module = (zet_debug_event_info_module_t){
        .format = ZET_MODULE_DEBUG_INFO_FORMAT_ELF_DWARF,
        .moduleBegin = info[0], .moduleEnd = info[1], .load = info[2]};
    break;
  case ZET_DEBUG_EVENT_TYPE_PAGE_FAULT:
    into->info.page_fault = (zet_debug_event_info_page_fault_t){
        .address = info[0], .mask = ~0xfffull, .reason = ZET_DEBUG_PAGE_FAULT_REASON_MAPPING_ERROR};
    break;
  default:
    into->info.thread.thread =
        (ze_device_thread_t){.slice = info[0], .subslice = info[1], .eu = info[2], .thread = info[3]};
  }
  return ZE_RESULT_SUCCESS;
}

ze_result_t zetDebugAcknowledgeEvent(zet_debug_session_handle_t session, const zet_debug_event_t *event) {
  const zet_debug_event_info_module_t *module = &event->info.module;
  REQUIRE(event->type == ZET_DEBUG_EVENT_TYPE_MODULE_LOAD && event->flags == ZET_DEBUG_EVENT_FLAG_NEED_ACK);
  return ASK(ID(session), module->moduleBegin, module->moduleEnd, module->load)->status;
}

ze_result_t zetDebugInterrupt(zet_debug_session_handle_t session, ze_device_thread_t thread) {
  return ASK(ID(session), SLOT(thread))->status;
}

ze_result_t zetDebugResume(zet_debug_session_handle_t session, ze_device_thread_t thread) {
  return ASK(ID(session), SLOT(thread))->status;
}

#define REQUIRE_SPACE(space)                                                                                           \
  REQUIRE_TAG(space, ZET_STRUCTURE_TYPE_DEBUG_MEMORY_SPACE_DESC);                                                      \
  REQUIRE(space->type == ZET_DEBUG_MEMORY_SPACE_TYPE_DEFAULT || space->type == ZET_DEBUG_MEMORY_SPACE_TYPE_SLM)
#define PLACE(space) space->type == ZET_DEBUG_MEMORY_SPACE_TYPE_SLM, space->address

ze_result_t zetDebugReadMemory(zet_debug_session_handle_t session, ze_device_thread_t thread,
                               const zet_debug_memory_space_desc_t *space, size_t size, void *into) {
  REQUIRE_SPACE(space);
  return bytes(ASK(ID(session), SLOT(thread), PLACE(space), size), into);
}

ze_result_t zetDebugWriteMemory(zet_debug_session_handle_t session, ze_device_thread_t thread,
                                const zet_debug_memory_space_desc_t *space, size_t size, const void *data) {
  REQUIRE_SPACE(space);
  return SEND(data, size, ID(session), SLOT(thread), PLACE(space))->status;
}

ze_result_t zetDebugReadRegisters(zet_debug_session_handle_t session, ze_device_thread_t thread, uint32_t type,
                                  uint32_t first, uint32_t count, void *into) {
  return bytes(ASK(ID(session), SLOT(thread), type, first, count), into);
}

ze_result_t zetDebugWriteRegisters(zet_debug_session_handle_t session, ze_device_thread_t thread, uint32_t type,
                                   uint32_t first, uint32_t count, void *data) {
  size_t size = ask("registerSize", (Request){.words = {ID(session), type}}, NULL, 0)->words[0];
  return SEND(data, size * count, ID(session), SLOT(thread), type, first, count)->status;
}

int standInRun(const char *command, const char **output) {
  Reply *reply = SEND(command, strlen(command), 0);
  *output = reply->data;
  return reply->status;
}
