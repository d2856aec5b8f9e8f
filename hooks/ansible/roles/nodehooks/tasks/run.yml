# A run that only looks must work where nothing is installed, and leave it so.
- name: Make a scratch folder
  when: nodehooks_looks_only
  ansible.builtin.tempfile:
    state: directory
    path: "{{ nodehooks_folder }}"
  register: nodehooks_scratch
  check_mode: false
  changed_when: false

- name: Copy hook there
  when: nodehooks_looks_only
  ansible.builtin.copy:
    src: "{{ binaries }}/hook"
    dest: "{{ folder }}/hook"
    mode: "0700"
  diff: false
  check_mode: false
  changed_when: false

- name: Check or repair the node
  vars:
    command: "{{ ['check'] if nodehooks_action == 'audit' else ['repair'] + dry_run }}"
    track: "{{ ['--track', nodehooks_track] if nodehooks_track else [] }}"
  ansible.builtin.command:
    argv: "{{ [folder + '/hook', '--json'] + command + track + nodehooks_arguments }}"
  register: nodehooks_run
  check_mode: false
  # 1 is a finding for a person. 2 and 3 are a failure or a rollback. The summary shows those of an audit.
  failed_when: nodehooks_run.rc not in [0, 1] and not (nodehooks_goes_on and nodehooks_run.stdout.startswith('{'))
  changed_when: >-
    nodehooks_run.rc in [0, 1] and (
      (nodehooks_run.stdout | from_json).changed
      + (nodehooks_run.stdout | from_json).wiring_changed
      + (nodehooks_run.stdout | from_json).findings | selectattr('status', 'eq', 'fixed') | list
      + (nodehooks_run.stdout | from_json).restarts | selectattr('status', 'in', ['done', 'planned']) | list
    ) | length > 0

- name: Show the findings
  when: not nodehooks_goes_on and report.findings | rejectattr('status', 'eq', 'note') | list | length > 0
  ansible.builtin.debug:
    msg: "{{ report.findings | rejectattr('status', 'eq', 'note') | map(attribute='message') | list }}"

- name: Show the diff
  when: ansible_diff_mode and report.diff | length > 0
  ansible.builtin.debug:
    msg: "{{ report.diff.splitlines() }}"
