# The installed tree and the .deb. Nothing in the tree names its own prefix, so it can be moved.

include(CMakePackageConfigHelpers)
include(${CMAKE_CURRENT_LIST_DIR}/ManPage.cmake)

set(root ${PROJECT_SOURCE_DIR})
set(generated ${CMAKE_CURRENT_BINARY_DIR})
set(data ${CMAKE_INSTALL_DATADIR})
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/npucc)

set_target_properties(npucc PROPERTIES EXPORT_NAME compiler)
set_target_properties(npucc_shared PROPERTIES EXPORT_NAME npucc)
install(TARGETS npucc npucc_shared EXPORT npucc INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(FILES ${root}/driver/include/npucc.h TYPE INCLUDE)

install(EXPORT npucc NAMESPACE npucc:: FILE npuccTargets.cmake DESTINATION ${package_dir})
write_basic_package_version_file(${generated}/npuccConfigVersion.cmake
                                 COMPATIBILITY SameMajorVersion)
install(FILES ${root}/cmake/npuccConfig.cmake ${generated}/npuccConfigVersion.cmake
        DESTINATION ${package_dir})

file(RELATIVE_PATH include_from_pkgconfig
     ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(${root}/driver/share/npucc.pc.in npucc.pc @ONLY)
install(FILES ${generated}/npucc.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

npucc_man_options(${root}/driver/cli/options.def man_options)
configure_file(${root}/driver/share/npucc.1.in npucc.1 @ONLY)
install(FILES ${generated}/npucc.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)

install(FILES ${root}/driver/share/completion.bash RENAME npucc
        DESTINATION ${data}/bash-completion/completions)
install(DIRECTORY ${root}/editors/vim/ DESTINATION ${data}/vim/vimfiles)
install(DIRECTORY ${root}/editors/vscode ${root}/examples DESTINATION ${data}/npucc
        USE_SOURCE_PERMISSIONS REGEX "/(build|input|output|__pycache__)$" EXCLUDE)
install(FILES ${root}/LICENSE TYPE DOC)
install(FILES ${root}/README.md ${root}/CONTRIBUTING.md TYPE DOC OPTIONAL)
install(DIRECTORY ${root}/docs TYPE DOC OPTIONAL)

# The Python package finds the library through a link. Debian's Python looks in a folder with its
# version under /usr/local, and in one without under /usr.
execute_process(COMMAND /usr/bin/python3 -c "import sys; print('%d.%d' % sys.version_info[:2], end='')"
                OUTPUT_VARIABLE python_version ERROR_QUIET)
set(python_dir lib/python3/dist-packages/npucc)
file(RELATIVE_PATH library_from_python
     ${CMAKE_INSTALL_PREFIX}/${python_dir} ${CMAKE_INSTALL_FULL_LIBDIR})
install(DIRECTORY ${root}/runtime/python/npucc/ DESTINATION ${python_dir}
        PATTERN __pycache__ EXCLUDE)
file(MAKE_DIRECTORY ${generated}/python)
file(CREATE_LINK ${library_from_python}/libnpucc.so ${generated}/python/libnpucc.so SYMBOLIC)
install(FILES ${generated}/python/libnpucc.so DESTINATION ${python_dir})
if(python_version)
    file(WRITE ${generated}/python/npucc.pth "../../python3/dist-packages\n")
    foreach(folder dist-packages site-packages)
        install(FILES ${generated}/python/npucc.pth
                DESTINATION lib/python${python_version}/${folder})
    endforeach()
endif()

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The npucc developers")
set(CPACK_PACKAGE_DESCRIPTION
    "Compiles a small tile language to bytecode for a checking, cycle-level simulator\n\
of Ascend NPUs, and to native code for the host.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
# Listed here because dpkg-shlibdeps finds LLVM only now and then, behind the plug-in's run path.
execute_process(COMMAND getconf GNU_LIBC_VERSION OUTPUT_VARIABLE glibc ERROR_QUIET)
string(REGEX MATCH "[0-9.]+" glibc "${glibc}")
set(depends "libc6 (>= ${glibc})" libgomp1 libjansson4 libllvm${NPUCC_LLVM_MAJOR})
if("omp" IN_LIST OpenMP_C_LIB_NAMES)
    string(REGEX MATCH "[0-9]+" clang_major "${CMAKE_C_COMPILER_VERSION}")
    list(APPEND depends libomp5-${clang_major})
endif()
list(APPEND depends "gcc | c-compiler" libc6-dev) # --emit=so links with cc
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++ | c++-compiler") # for npucc cc
list(JOIN depends ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS python3-numpy)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${root}/driver/share/prerm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
