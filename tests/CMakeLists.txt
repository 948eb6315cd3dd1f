include_directories(.)

file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/fuzz_*.c)
foreach(source IN LISTS fuzz_targets)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE libtxflow)
  if(TXFLOW_FUZZ)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    string(REPLACE fuzz_ "" parser ${name})
    file(GLOB seeds CONFIGURE_DEPENDS fuzz/seeds/${parser}/*)
    target_sources(${name} PRIVATE fuzz/replay.c)
    add_test(NAME seeds/${parser} COMMAND ${name} ${seeds})
  endif()
endforeach()

if(NOT TXFLOW_TESTS)
  return()
endif()

pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source IN LISTS unit_tests)
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE libtxflow PkgConfig::CMOCKA)
  add_test(NAME unit/${name} COMMAND ${name})
endforeach()

file(GLOB fake_sources CONFIGURE_DEPENDS sim/fake_*.c)
add_library(fakes STATIC ${fake_sources} sim/world.c)
target_link_libraries(fakes PUBLIC libtxflow PkgConfig::CMOCKA)

add_executable(test_sim sim/test_sim.c sim/audit.c sim/cluster.c sim/scenario.c)
target_link_libraries(test_sim PRIVATE fakes)
foreach(part topic_to_both topic_to_topic lane_to_topic lane_to_database poll_to_topic poll_to_database
             two_phase random audit)
  add_test(NAME sim/${part} COMMAND test_sim ${part}*)
  # With the default of 256 MB, most of the time would go on touching fresh memory.
  set_tests_properties(sim/${part} PROPERTIES ENVIRONMENT ASAN_OPTIONS=quarantine_size_mb=4)
endforeach()

# system/test_contract.py runs it on real servers.
add_executable(test_contract contract/test_contract.c)
target_link_libraries(test_contract PRIVATE fakes)
add_test(NAME contract/fakes COMMAND test_contract)

# system/programs.py runs them on real servers.
add_custom_target(library-programs)
foreach(name transactions listeners xa)
  file(GLOB sources CONFIGURE_DEPENDS library/${name}*.c)
  if(sources)
    add_executable(library_${name} ${sources})
    target_link_libraries(library_${name} PRIVATE libtxflow)
    add_dependencies(library-programs library_${name})
  endif()
endforeach()

target_link_libraries(library_xa PRIVATE db)
add_library(berkeley-switch MODULE ../examples/c/berkeley/switch.c)
target_link_libraries(berkeley-switch PRIVATE db)
add_library(scripted-switch MODULE library/scripted_switch.c)
add_dependencies(library-programs berkeley-switch scripted-switch)
