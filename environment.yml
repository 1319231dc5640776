# Everything that builds, tests and runs Drover. `./dev` installs it into .dev/env.
name: drover
channels:
  - conda-forge
  - nodefaults
dependencies:
  # Toolchain. The sysroot sets the oldest glibc that the binary runs on.
  - gxx_linux-64=15.3
  - sysroot_linux-64=2.28
  - cmake=4.4
  - ninja=1.13
  - ccache=4.14
  - mold=2.40
  # Libraries
  - libboost-devel=1.91
  - openssl=3.6
  - simdjson=4.6
  - yaml-cpp=0.8
  - xxhash=0.8
  - mimalloc=3.2
  - spdlog=1.17
  - fmt=12.1
  - cli11=2.7
  - prometheus-cpp=1.3
  - libnghttp2=1.68
  - zeromq=4.3
  - msgpack-c=6.1
  - zlib=1.3
  # The one-machine cluster
  - kubernetes-server=1.34
  - kubernetes-client=1.34
  - etcd=3.4
  - llama.cpp=9222=cpu*
  # Tests, benchmarks and model conversion
  - gtest=1.17
  - gmock=1.17
  - rapidcheck=2023.4
  - benchmark=1.9
  - python=3.12
  - pytest=9.1
  - pytest-xdist=3.8
  - openai=2.29
  - gguf=0.17
  - huggingface_hub=1.32
  - numpy=2.5
  - psutil=7.2
  - pyyaml=6.0
  - grpcio=1.80
  - protobuf=6.33
  - h2=4.4
  - pyzmq=27
  - msgpack-python=1.2
  - seaweedfs=4.18
  - kubernetes-helm=4.2
  - zsh=5.9 # For the tests of completion
  - fish=4
  # Linters
  - clang-tools=22.1
  - clang-22=22.1 # The built-in headers that clang-tidy needs
  - ruff=0.16
  - mypy=1.20
  - types-pyyaml
  - types-psutil
  - shellcheck=0.11
