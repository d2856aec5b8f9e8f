- name: Check the action
  ansible.builtin.assert:
    that: nodehooks_action in ['audit', 'repair']
    fail_msg: nodehooks_action must be audit or repair
    quiet: true

- name: Install the binaries
  when: nodehooks_action == 'repair'
  ansible.builtin.copy:
    src: "{{ nodehooks_binaries }}/{{ item }}"
    dest: "{{ nodehooks_folder }}/{{ item }}"
    owner: root
    group: root
    mode: "0755"
  diff: false
  loop: [hook, hook-install, hook-join, hook-refresh]

- name: Run the hooks
  vars:
    looks_only: "{{ nodehooks_action == 'audit' or ansible_check_mode }}"
    folder: "{{ nodehooks_scratch.path if looks_only else nodehooks_folder }}"
    dry_run: "{{ ['--dry-run'] if ansible_check_mode else [] }}"
    report: "{{ nodehooks_run.stdout | from_json }}"
  block:
    # A run that only looks must work where nothing is installed, and leave it so.
    - name: Make a scratch folder
      when: looks_only
      ansible.builtin.tempfile:
        state: directory
        path: "{{ nodehooks_folder }}"
      register: nodehooks_scratch
      check_mode: false
      changed_when: false

    - name: Copy hook there
      when: looks_only
      ansible.builtin.copy:
        src: "{{ nodehooks_binaries }}/hook"
        dest: "{{ folder }}/hook"
        mode: "0700"
      diff: false
      check_mode: false
      changed_when: false

    - name: Check or repair the node
      ansible.builtin.command:
        argv: "{{ [folder + '/hook', '--json'] + (['check'] if nodehooks_action == 'audit' else ['repair'] + dry_run) + nodehooks_arguments }}"
      register: nodehooks_run
      check_mode: false
      # 1 is a finding for a person. 2 and 3 are a failure or a rollback, and stop the whole run.
      failed_when: nodehooks_run.rc not in [0, 1]
      changed_when: >-
        nodehooks_run.rc in [0, 1] and (
          (nodehooks_run.stdout | from_json).changed
          + (nodehooks_run.stdout | from_json).wiring_changed
          + (nodehooks_run.stdout | from_json).findings | selectattr('status', 'eq', 'fixed') | list
          + (nodehooks_run.stdout | from_json).restarts | selectattr('status', 'in', ['done', 'planned']) | list
        ) | length > 0

    - name: Show the findings
      when: report.findings | rejectattr('status', 'eq', 'note') | list | length > 0
      ansible.builtin.debug:
        msg: "{{ report.findings | rejectattr('status', 'eq', 'note') | map(attribute='message') | list }}"

    - name: Show the diff
      when: ansible_diff_mode and report.diff | length > 0
      ansible.builtin.debug:
        msg: "{{ report.diff.splitlines() }}"

    - name: Wire the node
      when: nodehooks_action == 'repair' and nodehooks_wire | bool and report.wiring != 'wired'
      ansible.builtin.command:
        argv: "{{ ['true'] if ansible_check_mode else [folder + '/hook-install', '--wire-only'] }}"
      check_mode: false
      changed_when: true

    - name: Record the success
      ansible.builtin.set_fact:
        nodehooks_failed_task: ""

  # Ansible loses any_errors_fatal in a block with `always`, so the failure is recorded here and raised after the block.
  rescue:
    - name: Record the failure
      ansible.builtin.set_fact:
        nodehooks_failed_task: "{{ ansible_failed_task.name }}"

- name: Remove the scratch folder
  when: nodehooks_scratch.path is defined
  ansible.builtin.file:
    path: "{{ nodehooks_scratch.path }}"
    state: absent
  diff: false
  check_mode: false
  changed_when: false

- name: Stop the run after a failure or a rollback
  ansible.builtin.assert:
    that: nodehooks_failed_task == ''
    fail_msg: "The task '{{ nodehooks_failed_task }}' failed on this node; its output is above"
    quiet: true
