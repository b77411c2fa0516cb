#include <level_zero/ze_api.h>

static int start_level_zero(void) {
  ze_driver_handle_t driver;
  ze_context_handle_t context;
  ze_context_desc_t description = {ZE_STRUCTURE_TYPE_CONTEXT_DESC};
  return zeInit(0) || zeDriverGet(&(uint32_t){1}, &driver) || zeContextCreate(driver, &description, &context);
}
