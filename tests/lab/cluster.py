"""A real control plane on loopback. Until a kubelet joins it, Nodes are only objects."""

import json
import secrets
import shutil
import ssl
import subprocess
import urllib.request
from pathlib import Path

from tests.lab import conda
from tests.lab.host import Daemon, LabError, free_port, wait_until

KUBERNETES = "1.34"
PROGRAMS = ("etcd", "kube-apiserver", "kubectl")
PACKAGES = ("etcd", f"kubernetes-server={KUBERNETES}", f"kubernetes-client={KUBERNETES}")
CONTROLLERS = (
    *("daemonset", "deployment", "replicaset", "disruption", "garbagecollector"),
    *("namespace", "nodelifecycle", "serviceaccount", "root-ca-cert-publisher"),
    "job",
)
MUTATING_POLICIES = {
    "feature-gates": "MutatingAdmissionPolicy=true",
    "runtime-config": "admissionregistration.k8s.io/v1beta1=true",
}


def programs() -> dict[str, str]:
    """The path of each program: from PATH if all are there, or else from conda-forge."""
    on_path = {name: shutil.which(name) for name in PROGRAMS}
    if all(on_path.values()):
        return on_path
    folder = conda.install(*PACKAGES)
    return {name: str(folder / name) for name in PROGRAMS}


def program(name) -> Path:
    """Another of Kubernetes' programs, from the same release as the API server."""
    path = Path(programs()["kube-apiserver"]).with_name(name)
    if not path.exists():
        raise LabError(f"the lab needs {name} beside kube-apiserver, in {path.parent}")
    return path


def _run(argv, stdin=""):
    done = subprocess.run([str(word) for word in argv], input=stdin, capture_output=True, text=True, check=False)
    if done.returncode:
        raise LabError(f"{' '.join(map(str, argv))} failed:\n{done.stderr or done.stdout}")
    return done.stdout


class Cluster:
    """`kubeconfig` is an administrator's. RBAC is enforced for everyone else."""

    def __init__(self, folder, flags=None):
        self._flags = flags or {}  # more of the API server's
        self.folder = Path(folder).absolute()
        self.kubeconfig = self.folder / "kubeconfig"
        self.ca_cert = self.folder / "certs" / "apiserver.crt"
        self.client_cert, self.client_key = self.folder / "admin.crt", self.folder / "admin.key"
        self.token = secrets.token_hex(16)
        self.port = None
        self._programs = {}
        self._daemons = []

    @property
    def url(self):
        return f"https://127.0.0.1:{self.port}"

    @property
    def pids(self):
        return [daemon.pid for daemon in self._daemons]

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self._programs = programs()
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            self._start_api_server(self._start_etcd())
            wait_until(self._ready, 120, f"the API server (see {self.folder / 'kube-apiserver.log'})")
        except BaseException:
            self.stop()
            raise
        self.write_kubeconfig(self.kubeconfig, self.token)
        return self

    def start_controllers(self):
        """The controller manager and the scheduler, which Pods need."""
        shared = {"kubeconfig": self.kubeconfig, "leader-elect": "false", "secure-port": 0}
        own = {
            "controllers": ",".join(CONTROLLERS),
            "root-ca-file": self.ca_cert,
            # An emulated node on a busy machine is slow, not lost.
            "node-monitor-grace-period": "10m",
        }
        self._launch("kube-controller-manager", {**shared, **own})
        self._launch("kube-scheduler", shared)
        return self

    def node_credential(self, name) -> str:
        """The certificate and key of a kubelet, in one PEM text."""
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "-"]
        issuer = ["-CA", self.client_cert, "-CAkey", self.client_key, "-addext", "basicConstraints=CA:FALSE"]
        return _run(["openssl", "req", "-x509", *new_key, *issuer, "-subj", f"/O=system:nodes/CN=system:node:{name}"])

    def stop(self):
        while self._daemons:
            self._daemons.pop().stop(timeout=2)

    def write_kubeconfig(self, path, token):
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": {"server": self.url, "certificate-authority": str(self.ca_cert)}}],
            "users": [{"name": "lab", "user": {"token": token}}],
            "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
        }
        path.touch(mode=0o600)
        path.write_text(json.dumps(config, indent=2))
        return path

    def kubectl(self, *args, stdin="") -> str:
        own = ["--kubeconfig", self.kubeconfig, "--cache-dir", self.folder / "kubectl-cache"]
        return _run([self._programs["kubectl"], *own, *args], stdin)

    def request(self, method, path, body=None):
        """One call as the administrator, without the cost of starting kubectl."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Authorization": f"Bearer {self.token}", "Content-Type": kind}
        data = None if body is None else json.dumps(body).encode()
        tls = urllib.request.HTTPSHandler(context=ssl.create_default_context(cafile=self.ca_cert))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), tls)
        with opener.open(urllib.request.Request(self.url + path, data, headers, method=method), timeout=30) as answer:
            text = answer.read().decode()
            return json.loads(text) if answer.headers.get_content_type() == "application/json" else text

    def add_node(self, name, labels=None, taints=None):
        """`taints` are dicts of key, effect and perhaps value."""
        node = {"metadata": {"name": name, "labels": labels or {}}, "spec": {"taints": taints or []}}
        self.request("POST", "/api/v1/nodes", node)

    def node(self, name) -> dict:
        return self.request("GET", f"/api/v1/nodes/{name}")

    def events(self, name) -> list[dict]:
        """The Node's events, oldest first."""
        found = self.request("GET", f"/api/v1/events?fieldSelector=involvedObject.kind=Node,involvedObject.name={name}")
        return sorted(found["items"], key=lambda event: int(event["metadata"]["resourceVersion"]))

    def _launch(self, name, flags):
        argv = [self._programs.get(name) or program(name), *(f"--{flag}={value}" for flag, value in flags.items())]
        self._daemons.append(Daemon(argv, self.folder / f"{name}.log").start())

    def _start_etcd(self):
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        flags = {
            "data-dir": self.folder / "etcd",
            "listen-client-urls": clients,
            "advertise-client-urls": clients,
            "listen-peer-urls": peers,
            "initial-advertise-peer-urls": peers,
            "initial-cluster": f"default={peers}",
            "unsafe-no-fsync": "true",
        }
        self._launch("etcd", flags)
        return clients

    def _start_api_server(self, etcd_url):
        key, tokens = self.folder / "service-account.key", self.folder / "tokens.csv"
        if not key.exists():
            _run(["openssl", "ecparam", "-name", "prime256v1", "-genkey", "-noout", "-out", key])
        # Being self-signed, the administrator's certificate is its own CA.
        new_key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", self.client_key]
        _run(["openssl", "req", "-x509", *new_key, "-subj", "/O=system:masters/CN=admin", "-out", self.client_cert])
        tokens.touch(mode=0o600)
        tokens.write_text(f"{self.token},admin,admin,system:masters\n")
        self.port = self.port or free_port()
        flags = {
            "etcd-servers": etcd_url,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": self.port,
            "cert-dir": self.ca_cert.parent,
            "token-auth-file": tokens,
            "client-ca-file": self.client_cert,
            "authorization-mode": "Node,RBAC",
            "service-account-issuer": "https://kubernetes.default.svc",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.96.0.0/24",
            "endpoint-reconciler-type": "none",
            "allow-privileged": "true",
            "enable-admission-plugins": "NodeRestriction",
            # Only the lab's own kubelets have such an address, and it is on loopback.
            "kubelet-preferred-address-types": "ExternalDNS",
            "kubelet-client-certificate": self.client_cert,
            "kubelet-client-key": self.client_key,
            # With no kubelet and no controller, nothing would lift a new Node's not-ready taint.
            "disable-admission-plugins": "TaintNodesByCondition",
        }
        self._launch("kube-apiserver", {**flags, **self._flags})

    def _ready(self):
        for daemon in self._daemons:
            if not daemon.running:
                raise LabError(f"{daemon.argv[0]} ended early:\n{daemon.log_path.read_text()[-2000:]}")
        try:
            return self.request("GET", "/readyz") == "ok" and self.request("GET", "/api/v1/namespaces/default")
        except OSError:
            return False
