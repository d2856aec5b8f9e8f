# audit reports, and changes nothing on the node. repair installs the binaries and runs `hook repair`.
nodehooks_action: audit
# The folder, on the controller, that snap/build prints.
nodehooks_binaries: "{{ undef(hint='set nodehooks_binaries to the folder that snap/build prints') }}"
nodehooks_folder: /usr/local/bin
# Whether a repair also wires the safe fixes into each start of the node's daemons.
nodehooks_wire: true
# More arguments for `hook check` or `hook repair`, such as [--only, node-name].
nodehooks_arguments: []
