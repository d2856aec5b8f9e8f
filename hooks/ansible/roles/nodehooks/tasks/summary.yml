# One table for the hosts that were audited. It is made on the controller, which reaches no node for it.
- name: Summarise the audit
  vars:
    audited: >-
      {{ ansible_play_hosts_all | map('extract', hostvars) | selectattr('nodehooks_document', 'defined')
         | map(attribute='inventory_hostname') | list }}
    machine: "{{ lookup('pipe', 'uname -m') }}"
    binaries: "{{ nodehooks_binaries_by_machine[machine] | default(nodehooks_binaries) }}"
    # Without a build for the controller, the one on its PATH.
    program: "{{ (query('first_found', binaries + '/hook', skip=true) | join if binaries else '') or 'nodehooks' }}"
  when: nodehooks_action == 'audit'
  run_once: true
  become: false
  block:
    # Each node goes by its name in the inventory, which a node that failed has too.
    - name: Group the findings by fault
      ansible.builtin.command:
        argv: ["{{ program }}", summary, "-"]
        stdin: >-
          {% for host in audited %}
          {% set document = hostvars[host].nodehooks_document %}
          {{ document | combine({'host': host}) | to_json }}
          {% endfor %}
      delegate_to: localhost
      vars:
        ansible_become: false
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
      register: nodehooks_fleet
      check_mode: false
      changed_when: false
      failed_when: nodehooks_fleet.stdout | default('') == ''

    - name: Show the summary
      ansible.builtin.debug:
        msg: "{{ nodehooks_fleet.stdout_lines }}"
      # 1 is a finding for a person. More is a node that failed or could not be reached.
      failed_when: nodehooks_fleet.rc > 1
