- name: Ask for the node's architecture
  ansible.builtin.command: uname -m
  register: nodehooks_uname
  check_mode: false
  changed_when: false

# Each further task would wait for the node again.
- name: Give up on a node that cannot be reached
  when: nodehooks_uname is unreachable
  ansible.builtin.fail:
    msg: "unreachable: {{ nodehooks_uname.msg }}"

# Binaries that cannot run would take the place of those that guard each start.
- name: Check that the binaries are for that architecture
  vars:
    program: "{{ query('first_found', binaries + '/hook', skip=true) | join }}"
    elf_code: "{{ lookup('pipe', 'od -An -tu1 -j18 -N1 ' + program | quote) | trim }}"
  ansible.builtin.assert:
    that:
      - binaries | length > 0 and program | length > 0
      - nodehooks_machine_by_elf_code[elf_code] | default(nodehooks_uname.stdout) == nodehooks_uname.stdout
    fail_msg: >-
      there are no binaries for {{ nodehooks_uname.stdout }}; set
      nodehooks_binaries{{ {'x86_64': '_amd64', 'aarch64': '_arm64'}[nodehooks_uname.stdout] | default('') }}
      to the folder that snap/build prints for it
    quiet: true
