# A user's project. It takes rankrun from an installation, or from a folder or git URL if given one.

cmake_minimum_required(VERSION 3.25)
project(consumer CXX)

if(FROM_FOLDER)
  add_subdirectory(${FROM_FOLDER} rankrun)
elseif(FROM_GIT)
  include(FetchContent)
  FetchContent_Declare(rankrun GIT_REPOSITORY ${FROM_GIT} GIT_TAG ${TAG})
  FetchContent_MakeAvailable(rankrun)
else()
  find_package(rankrun 0.1 REQUIRED COMPONENTS comm)
endif()

add_executable(consumer consumer.cpp)
target_link_libraries(consumer PRIVATE rankrun::comm rankrun::placement)
