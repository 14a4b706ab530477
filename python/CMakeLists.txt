find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
find_package(nanobind CONFIG REQUIRED)

file(GLOB native_sources CONFIGURE_DEPENDS native/*.cc)
nanobind_add_module(_core NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${native_sources})
target_compile_definitions(_core PRIVATE NPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION
                                         NPY_TARGET_VERSION=NPY_2_0_API_VERSION)
set_property(SOURCE native/module.cc PROPERTY COMPILE_DEFINITIONS LASTBIT_VERSION="${PROJECT_VERSION}")
target_link_libraries(_core PRIVATE lastbit lastbit_dlpack Python::NumPy)

install(TARGETS _core LIBRARY DESTINATION lastbit COMPONENT python)
install(DIRECTORY ${generated}/python/ DESTINATION lastbit COMPONENT python)

# For a portable wheel: libraries and their notices, to lie beside the module.
if(LASTBIT_BUNDLED)
  set_target_properties(_core PROPERTIES INSTALL_RPATH $ORIGIN)
  install(DIRECTORY ${LASTBIT_BUNDLED}/ DESTINATION lastbit COMPONENT python)
endif()
