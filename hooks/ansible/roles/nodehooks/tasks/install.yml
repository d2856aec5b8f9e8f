- name: Install the binaries
  ansible.builtin.copy:
    src: "{{ binaries }}/{{ item }}"
    dest: "{{ nodehooks_folder }}/{{ item }}"
    owner: root
    group: root
    mode: "0755"
  diff: false
  loop: [hook, hook-install, hook-join, hook-refresh]
  register: nodehooks_install

- name: Give hook the name nodehooks too
  ansible.builtin.file:
    src: hook
    dest: "{{ nodehooks_folder }}/nodehooks"
    state: link
    follow: false
    force: true
  diff: false

- name: Install the settings and the patches
  vars:
    is_folder: "{{ nodehooks_patches is string and not nodehooks_patches.endswith('.toml') }}"
    patches: "{{ query('fileglob', nodehooks_patches + '/*.toml') | sort if is_folder else [nodehooks_patches] | flatten }}"
  when: nodehooks_settings | length > 0 or nodehooks_patches | length > 0
  block:
    - name: Check that the folder holds patches
      when: nodehooks_patches | length > 0
      ansible.builtin.assert:
        that: patches | length > 0
        fail_msg: "nodehooks_patches names {{ nodehooks_patches }}, which holds no .toml file"
        quiet: true

    - name: Make their folders
      ansible.builtin.file:
        path: "{{ item }}"
        state: directory
        owner: root
        group: root
        mode: go-w
      loop: [/etc/nodehooks, /etc/nodehooks/patches.d]

    - name: Install the settings
      when: nodehooks_settings | length > 0
      ansible.builtin.copy:
        src: "{{ nodehooks_settings }}"
        dest: /etc/nodehooks/config.toml
        owner: root
        group: root
        mode: "0644"

    # A patch may hold a secret.
    - name: Install the patches
      ansible.builtin.copy:
        src: "{{ item }}"
        dest: "/etc/nodehooks/patches.d/{{ item | basename }}"
        owner: root
        group: root
        mode: "0600"
      diff: false
      loop: "{{ patches if nodehooks_patches | length > 0 else [] }}"
