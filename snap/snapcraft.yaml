name: nodehooks
version: "0.3.0"
summary: Keep a Kubernetes node's name, API server endpoint and flags right
description: |
  Repairs a MicroK8s, k8s snap or kubeadm node when it is installed, and again
  before each start of the node's daemons.
license: Apache-2.0
base: core22
grade: stable
confinement: classic

apps:
  nodehooks:
    command: bin/nodehooks
    completer: share/bash-completion/completions/nodehooks
  hook:
    command: bin/hook
    completer: share/bash-completion/completions/hook
  hook-install:
    command: bin/hook-install
  hook-join:
    command: bin/hook-join
  hook-refresh:
    command: bin/hook-refresh

parts:
  nodehooks:
    plugin: rust
    source: .
    override-build: snap/stage "$CRAFT_PART_INSTALL"
