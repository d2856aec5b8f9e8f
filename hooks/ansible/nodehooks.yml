# Audits or repairs a fleet. docs/fleets.md has the inventory groups and the variables.
- name: Control planes, one at a time
  hosts: control_planes
  serial: 1
  any_errors_fatal: true
  become: true
  gather_facts: false
  roles: [nodehooks]

- name: Workers, in batches
  hosts: workers:!control_planes
  serial: "{{ nodehooks_batch | default('20%') }}"
  any_errors_fatal: true
  become: true
  gather_facts: false
  roles: [nodehooks]
