- name: Check the variables
  ansible.builtin.assert:
    that:
      - nodehooks_action in ['audit', 'repair']
      - nodehooks_track is string
    fail_msg: >-
      nodehooks_action must be audit or repair, and nodehooks_track must be in quotes, or else 1.30 is read as 1.3
    quiet: true

# any_errors_fatal takes no variable, and stops the run even at a lost node that is ignored.
- name: Audit the node, and go on whatever happens
  when: nodehooks_goes_on
  ansible.builtin.include_tasks:
    file: node.yml
    apply:
      any_errors_fatal: false
      ignore_unreachable: true

- name: Work on the node
  when: not nodehooks_goes_on
  ansible.builtin.include_tasks: node.yml

- name: Stop the run after a failure or a rollback
  when: not nodehooks_goes_on
  ansible.builtin.assert:
    that: nodehooks_failed_task == ''
    fail_msg: "The task '{{ nodehooks_failed_task }}' failed on this node; its output is above"
    quiet: true
