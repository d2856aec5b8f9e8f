# Audits or repairs a fleet. docs/fleets.md has the inventory groups and the variables.
- name: Control planes, one at a time
  hosts: control_planes
  serial: 1
  any_errors_fatal: true
  become: true
  gather_facts: false
  pre_tasks: &stop_after_a_lost_node
    # Even with any_errors_fatal, Ansible 2.14 goes on to the next batch after a node has become unreachable.
    - name: Check that no earlier node was lost
      ansible.builtin.assert:
        that: ansible_play_hosts | length == ansible_play_hosts_all | length
        fail_msg: "Left alone, because the run has stopped at {{ ansible_play_hosts_all | difference(ansible_play_hosts) }}"
        quiet: true
  roles:
    - role: nodehooks
      vars: {nodehooks_summary: true}

- name: Workers, in batches
  hosts: workers:!control_planes
  serial: "{{ nodehooks_batch | default('20%') }}"
  any_errors_fatal: true
  become: true
  gather_facts: false
  pre_tasks: *stop_after_a_lost_node
  roles:
    - role: nodehooks
      vars: {nodehooks_summary: true}

- name: The summary of an audit
  hosts: control_planes:workers
  gather_facts: false
  tasks:
    - name: Summarise
      ansible.builtin.import_role:
        name: nodehooks
        tasks_from: summary
