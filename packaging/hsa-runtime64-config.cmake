# Defines the target hsa-runtime64::hsa-runtime64, wherever this file has been moved to.
if(NOT TARGET hsa-runtime64::hsa-runtime64)
  get_filename_component(_hsa_prefix "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
  add_library(hsa-runtime64::hsa-runtime64 SHARED IMPORTED)
  set_target_properties(hsa-runtime64::hsa-runtime64 PROPERTIES
    IMPORTED_LOCATION "${_hsa_prefix}/lib/libhsa-runtime64.so.1"
    IMPORTED_SONAME "libhsa-runtime64.so.1"
    INTERFACE_INCLUDE_DIRECTORIES "${_hsa_prefix}/include")
  unset(_hsa_prefix)
endif()
