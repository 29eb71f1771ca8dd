# What `cmake --install` puts in place, and the Debian package that `cpack` makes of it.
include(GNUInstallDirs)

add_custom_command(OUTPUT pagoda.1.gz COMMAND pagoda man > pagoda.1 COMMAND gzip -9nf pagoda.1 DEPENDS pagoda VERBATIM)
add_custom_target(manual ALL DEPENDS pagoda.1.gz)

install(TARGETS pagoda)
install(FILES "${PROJECT_BINARY_DIR}/pagoda.1.gz" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC)
install(DIRECTORY docs TYPE DOC)
install(DIRECTORY deploy/grafana deploy/prometheus DESTINATION "${CMAKE_INSTALL_DATADIR}/pagoda" PATTERN "*.py" EXCLUDE
        PATTERN "__pycache__" EXCLUDE)
install(FILES deploy/pagoda.toml DESTINATION "${CMAKE_INSTALL_DATADIR}/pagoda")
install(FILES deploy/systemd/pagoda.service DESTINATION lib/systemd/system)
install(FILES deploy/systemd/pagoda.conf DESTINATION lib/sysusers.d)

# Only a package may write to /etc, since only dpkg keeps what the host has changed there.
install(FILES deploy/pagoda.toml DESTINATION /etc/pagoda COMPONENT config EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR DEB)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_COMPONENTS_ALL Unspecified config)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The pagoda authors")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "serves open language models to many people from one machine")
set(CPACK_PACKAGE_DESCRIPTION "A daemon with a paged KV cache, the OpenAI and Anthropic APIs, users and metrics.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION net)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS "ca-certificates, systemd-standalone-sysusers | systemd")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
file(GLOB CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA "${PROJECT_SOURCE_DIR}/deploy/debian/*")
include(CPack)
