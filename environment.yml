# Everything that builds rankrun, from conda-forge and without root. docs/install.md has the commands.
name: rankrun
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cxx-compiler
  - c-compiler
  - cmake >=3.25
  - ninja
  - pkg-config
  - libpmix # without its headers, which libpmix-devel or the system has
  - libhwloc
  - libxml2-devel # named by hwloc.pc
  - libevent
  - nettle
  - re2
  - elfutils
  - ucx
  - cli11
  - fmt
  - nlohmann_json
  # For the tests and scripts/bundle.
  - catch2 >=3
  - pytest
  - patchelf
