"""What only a playbook shows of vaults: that its password reaches each reader."""

import json
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import yaml

from tests.unit.files.test_saved import WAYS, vaulted
from tests.unit.plugin_utils.cluster.test_settings import kubeconfig
from tests.unit.plugin_utils.spec.inputs import MANIFEST, module


class OneModule(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200 if self.headers["Authorization"] == "Bearer s3cret" else 401)
        self.end_headers()
        self.wfile.write(json.dumps(module(metadata={"name": "far", "namespace": "default"})).encode())


def test_one_password_opens_a_value_a_manifest_and_a_kubeconfig_saved_on_windows(tmp_path):
    (folder := tmp_path / "Données (copy 2)").mkdir()
    name = vaulted("hidden").replace("\n", "\n    ")
    with HTTPServer(("127.0.0.1", 0), OneModule) as server:
        config = yaml.safe_dump(kubeconfig(server.server_port)).replace("https:", "http:")
        variables = "kernel_modules_manifests: [é 1.YAML, 'cluster://default/far']\nkernel_modules_kubeconfig: é 2\n"
        for file, content in {
            "é 1.YAML": WAYS["vault in powershell"](MANIFEST),
            "é 2": WAYS["vault of utf-16"](config),
            "vars.YML": WAYS["notepad"](f"{variables}kernel_modules_list:\n- name: !vault |\n    {name}"),
            "password": b"open sesame\r\n",
        }.items():
            (folder / file).write_bytes(content)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        command = [Path(sys.executable).with_name("ansible-playbook"), "baremetal.kmod.validate", "-vvv"]
        command += ["-e@vars.YML", "--vault-password-file=password"]
        done = subprocess.run(command, cwd=folder, input="", capture_output=True, text=True, check=False)
        server.shutdown()
    assert "Valid: default/nic, default/far, default/hidden" in done.stdout, done.stdout + done.stderr
    assert "s3cret" not in done.stdout + done.stderr
