# The libraries that programs link, and what `make install` puts in place.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# Before 1.0, a minor version may change the ABI.
add_library(shared SHARED $<TARGET_OBJECTS:objects>)
set_target_properties(shared PROPERTIES EXPORT_NAME txflow VERSION ${PROJECT_VERSION}
                                        SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
target_link_options(shared PRIVATE LINKER:--no-undefined)

# Compiled again, to machine code: LTO's bytecode links only with the compiler that made it.
add_library(static STATIC ${library_sources})
set_target_properties(static PROPERTIES INTERPROCEDURAL_OPTIMIZATION OFF POSITION_INDEPENDENT_CODE ON EXPORT_COMPILE_COMMANDS OFF)

foreach(library shared static)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME txflow)
  target_include_directories(${library} INTERFACE $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>
                                                  $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_link_libraries(${library} PRIVATE ${dependencies} -pthread)
endforeach()

# A project that has pulled this one in links the same names as one that has found it installed.
add_library(txflow::txflow ALIAS shared)
add_library(txflow::static ALIAS static)

# Dependencies outside the system's folders, as in .deps/, stay where they are.
set(dependency_folders ${LIBRARIES_LIBRARY_DIRS} ${LUA_LIBRARY_DIRS})
list(REMOVE_DUPLICATES dependency_folders)
list(REMOVE_ITEM dependency_folders "" ${CMAKE_C_IMPLICIT_LINK_DIRECTORIES})
set_target_properties(txflow shared PROPERTIES INSTALL_RPATH "${dependency_folders}")
# So must those that they load: a program's own libpq would else bring the system's OpenSSL, too old for them.
list(TRANSFORM dependency_folders PREPEND -Wl,--disable-new-dtags,-rpath, OUTPUT_VARIABLE program_rpath)
target_link_options(shared INTERFACE ${program_rpath})
target_link_options(static INTERFACE ${program_rpath} ${export_xa_callbacks})
foreach(folder IN LISTS dependency_folders)
  install(CODE "message(STATUS \"What is installed loads libraries from ${folder}, so keep that folder.\")")
endforeach()

include(cmake/command.cmake)
install(TARGETS shared static EXPORT txflow)
install(DIRECTORY include/txflow TYPE INCLUDE)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/txflow)
write_basic_package_version_file(txflow-config-version.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT txflow NAMESPACE txflow:: FILE txflow-config.cmake DESTINATION ${package_folder})
install(FILES ${PROJECT_BINARY_DIR}/txflow-config-version.cmake DESTINATION ${package_folder})

# Its paths are relative to itself, since the prefix is chosen after the build.
set(pc_folder ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig)
file(RELATIVE_PATH pc_to_headers ${pc_folder} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM dependencies REPLACE "^m$" -lm OUTPUT_VARIABLE pc_private)
string(JOIN " " pc_private ${pc_private} -pthread -Wl,--export-dynamic-symbol=ax_reg,--export-dynamic-symbol=ax_unreg)
string(JOIN " " pc_rpath ${program_rpath})
configure_file(cmake/txflow.pc.in txflow.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/txflow.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
