- name: Run the hooks
  vars:
    binaries: "{{ nodehooks_binaries_by_machine[nodehooks_uname.stdout] | default(nodehooks_binaries) }}"
    folder: "{{ nodehooks_scratch.path if nodehooks_looks_only else nodehooks_folder }}"
    dry_run: "{{ ['--dry-run'] if ansible_check_mode else [] }}"
    report: "{{ nodehooks_run.stdout | from_json }}"
  block:
    - ansible.builtin.import_tasks: architecture.yml

    - name: Install
      ansible.builtin.include_tasks: install.yml
      when: nodehooks_action == 'repair'

    - ansible.builtin.import_tasks: run.yml

    - name: Wire
      ansible.builtin.include_tasks: wire.yml
      when: nodehooks_action == 'repair' and nodehooks_wire | bool

    - name: Record the result
      ansible.builtin.set_fact:
        nodehooks_failed_task: ""
        nodehooks_document: "{{ report }}"

  # Ansible loses any_errors_fatal in a block with `always`, so the failure is recorded here and raised after the block.
  rescue:
    - name: Record the failure
      vars:
        has_report: "{{ (nodehooks_run.stdout | default('')).startswith('{') }}"
        why: >-
          {{ nodehooks_run.stderr | default('') or nodehooks_run.msg | default('') or nodehooks_scratch.msg | default('')
             or ansible_failed_result.msg | default(ansible_failed_task.name) }}
      ansible.builtin.set_fact:
        nodehooks_failed_task: "{{ ansible_failed_task.name }}"
        nodehooks_document: "{{ report if has_report else {'schema': 1, 'error': why | trim} }}"

- name: Remove the scratch folder
  when: nodehooks_scratch.path is defined
  ansible.builtin.file:
    path: "{{ nodehooks_scratch.path }}"
    state: absent
  diff: false
  check_mode: false
  changed_when: false
  ignore_errors: "{{ nodehooks_goes_on }}"
