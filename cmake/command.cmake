# The command with its manual. `make package` installs this component alone.
set(made ${PROJECT_BINARY_DIR}/manual)
add_custom_command(TARGET txflow POST_BUILD VERBATIM
                   COMMAND ${CMAKE_COMMAND} -E make_directory ${made}
                   COMMAND txflow man > ${made}/txflow.1
                   COMMAND txflow completion bash > ${made}/txflow
                   COMMAND txflow completion zsh > ${made}/_txflow)

block()
  set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME command)
  set(docs ${CMAKE_INSTALL_DATAROOTDIR}/doc/txflow)
  install(TARGETS txflow)
  install(FILES ${made}/txflow.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${made}/txflow DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/bash-completion/completions)
  install(FILES ${made}/_txflow DESTINATION ${CMAKE_INSTALL_DATAROOTDIR}/zsh/site-functions)
  install(FILES README.md CHANGELOG.md LICENSE DESTINATION ${docs})
  install(DIRECTORY docs DESTINATION ${docs})
  install(DIRECTORY examples DESTINATION ${docs} FILES_MATCHING PATTERN *.yaml PATTERN c EXCLUDE)
endblock()
