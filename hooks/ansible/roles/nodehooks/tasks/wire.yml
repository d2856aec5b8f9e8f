- name: Look for the wiring of the snap or a package, which keeps it up to date itself
  ansible.builtin.find:
    paths: /etc/systemd/system
    patterns: nodehooks.conf
    recurse: true
    contains: ExecStartPre=-(/snap/nodehooks/current|/usr)/bin/hook-refresh
  register: nodehooks_packaged

- name: Wire the node, or bring its wiring up to date
  when:
    - report.wiring != 'wired' or nodehooks_packaged.matched == 0 or nodehooks_folder == '/usr/bin'
    # Only the new hook-install could tell, and a node that lacks it counts as changed already.
    - not (ansible_check_mode and nodehooks_install is changed)
  ansible.builtin.command:
    argv: "{{ [nodehooks_folder + '/hook-install', '--wire-only', '--json'] + dry_run }}"
  register: nodehooks_wiring
  check_mode: false
  changed_when: nodehooks_wiring.rc == 0 and (nodehooks_wiring.stdout | from_json).wiring_changed | length > 0
