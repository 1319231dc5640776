drover_library(artifacts USES kube net SOURCES
  archive.cpp
  bucket.cpp
  bucket_access.cpp
  bucket_page.cpp
  checksum.cpp
  convoy.cpp
  download.cpp
  folder.cpp
  hub.cpp
  hub_page.cpp
  identity.cpp
  modelscope.cpp
  sigv4.cpp
  site.cpp
  source.cpp
  store.cpp
  tar.cpp
  transfer.cpp
  web.cpp
  workspace.cpp
  zip.cpp)
target_link_libraries(drover_artifacts PUBLIC ${ZLIB_LIBRARY})
