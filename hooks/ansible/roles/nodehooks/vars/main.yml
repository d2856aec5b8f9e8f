nodehooks_goes_on: "{{ nodehooks_action == 'audit' and nodehooks_summary | bool }}"
nodehooks_looks_only: "{{ nodehooks_action == 'audit' or ansible_check_mode }}"
# By what `uname -m` prints.
nodehooks_binaries_by_machine:
  x86_64: "{{ nodehooks_binaries_amd64 }}"
  aarch64: "{{ nodehooks_binaries_arm64 }}"
# Byte 18 of an ELF file.
nodehooks_machine_by_elf_code:
  "62": x86_64
  "183": aarch64
