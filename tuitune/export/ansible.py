"""A playbook that installs the script and its units."""

import shlex
import textwrap

from tuitune.export.quoting import comment_head
from tuitune.export.request import Export, ExportRequest
from tuitune.export.systemd import SCRIPT, UNITS, installation

# The module's newer name, systemd_service, is unknown before ansible-core 2.15, as on Debian 12.
_PLAY = """\
- name: Put the CPU layout on each host
  hosts: all
  gather_facts: false
  become: "{{ tuitune_root == '' }}"

  tasks:
    - name: Check the CPU topology, and list what would change
      ansible.builtin.command:
        cmd: sh -s -- --dry-run --skip-absent
        stdin: "{{ tuitune_files[0].text }}"
      register: tuitune_plan
      check_mode: false
      changed_when: tuitune_apply | bool and tuitune_plan.stdout != ''

    - name: Make the folders
      ansible.builtin.file:
        path: "{{ tuitune_root }}{{ item }}"
        state: directory
      loop: "{{ (tuitune_files + tuitune_links) | map(attribute='path') | map('dirname') | unique }}"

    - name: Install the script and its units, keeping a copy of what they replace
      ansible.builtin.copy:
        dest: "{{ tuitune_root }}{{ item.path }}"
        content: "{{ item.text }}"
        mode: "{{ item.mode }}"
        backup: true
      loop: "{{ tuitune_files }}"
      loop_control:
        label: "{{ item.path }}"
      register: tuitune_installed

    - name: Enable the units
      ansible.builtin.file:
        path: "{{ tuitune_root }}{{ item.path }}"
        src: "{{ item.unit }}"
        state: link
        follow: false
        force: true
      loop: "{{ tuitune_links }}"

    - name: Apply the layout
      ansible.builtin.command:
        argv: ["{{ tuitune_root }}{{ tuitune_files[0].path }}", --skip-absent]
      when: tuitune_plan is changed
      changed_when: true

    - name: Have systemd read the units
      ansible.builtin.systemd:
        daemon_reload: true
      when: tuitune_root == '' and tuitune_installed is changed
"""

_FOLLOW = """\

    - name: Follow the links
      ansible.builtin.systemd:
        name: tuitune-layout-links.service
        state: "{{ 'restarted' if tuitune_installed is changed else 'started' }}"
      when: tuitune_root == '' and not (ansible_check_mode and tuitune_installed is changed)
"""

_VARIABLES = """\
  vars:
    # A folder to install into instead of /, such as a mounted image. Then no service is touched.
    tuitune_root: ""
    tuitune_apply: "{{ tuitune_root == '' }}"
"""


def playbook(request: ExportRequest) -> Export:
    files, notices = installation(request)
    usage = (f"ansible-playbook -i INVENTORY [--check] {shlex.quote(request.file_name)}",)
    title = f"Installs units that apply a CPU layout, on hosts like {request.machine}. Exported by tuitune."
    follow = _FOLLOW if f"{UNITS}/tuitune-layout-links.service" in files else ""
    lines = ["---", *comment_head(title, usage, notices), _PLAY + follow, _VARIABLES + "    tuitune_links:"]
    for path, text in files.items():
        if path != SCRIPT:
            wanted_by = text.rpartition("WantedBy=")[2].strip()
            lines += [f"      - path: {UNITS}/{wanted_by}.wants{path.removeprefix(UNITS)}", f"        unit: {path}"]
    lines.append("    tuitune_files:")
    for path, text in files.items():
        # !unsafe keeps Jinja out of the text, and so out of the names in it.
        lines += [f"      - path: {path}", f'        mode: "{"0755" if path == SCRIPT else "0644"}"']
        lines += ["        text: !unsafe |", textwrap.indent(text, " " * 10).removesuffix("\n")]
    return Export("\n".join([*lines, ""]), notices, usage)
