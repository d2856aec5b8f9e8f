# audit reports, and changes nothing on the node. repair installs the binaries and runs `hook repair`.
nodehooks_action: audit
# The folder, on the controller, that snap/build prints. It serves each architecture that has no folder of its own.
nodehooks_binaries: ""
nodehooks_binaries_amd64: "{{ nodehooks_binaries }}"
nodehooks_binaries_arm64: "{{ nodehooks_binaries }}"
nodehooks_folder: /usr/local/bin
# Whether a repair also wires the safe fixes into each start of the node's daemons.
nodehooks_wire: true
# The Kubernetes version to judge the node for, or to prepare it for, such as "1.35".
nodehooks_track: ""
# On the controller: the config.toml, and the patches or a folder of them, that a repair installs first.
nodehooks_settings: ""
nodehooks_patches: []
# More arguments for `hook check` or `hook repair`, such as [--only, node-name].
nodehooks_arguments: []
# Whether an audit leaves its findings and failures to tasks/summary.yml. nodehooks.yml turns it on.
nodehooks_summary: false
