"""Preflight against a real registry: in this process for each check, and as the playbook."""

import json
import tempfile
from pathlib import Path

import pytest
import yaml
from ansible_collections.baremetal.kmod.plugins.plugin_utils import _spec
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Images
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build import BuildSettings, ImageBuilder
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build.signing import Keys
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.preflight import Demands, Preflight

from tests.lab import playbook
from tests.lab.host import free_port
from tests.lab.registry import Registry
from tests.support.keys import pair
from tests.support.kofiles import make_ko
from tests.support.machine import KERNEL, NEXT_KERNEL, Machine
from tests.support.manifests import validation
from tests.support.rig import DirectLink, write_tree

FLAGS = "SMP preempt mod_unload modversions"
MISBUILT, UNBUILT, UNMAPPED = "6.2.0-1-amd64", "6.3.0-1-amd64", "7.0.0-1-amd64"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("registry")
    with Registry(folder) as started:
        started.push(write_tree(folder / "good", "v1"), f"nic:{KERNEL}")
        started.push(write_tree(folder / "bad", "v1", [MISBUILT], vermagic=f"{KERNEL} {FLAGS}"), f"nic:{MISBUILT}")
        yield started


@pytest.fixture
def check(tmp_path):
    def check(*entries, kernels=(KERNEL,), machine=None, manifests=None, settings=None, **demands):
        spec = _spec.load(manifests, list(entries), None, [tmp_path])
        run = BuildSettings(Path(tempfile.mkdtemp(dir=tmp_path)), **(settings or {}))
        job = Preflight(spec, ImageBuilder(spec, Images(tmp_path / "cache"), lambda: None, run), Demands(**demands))
        found = job.of_host(DirectLink(machine), lambda: None, "edge", {}) if machine else job.of_kernels(list(kernels))
        return found.matrix.cells

    return check


@pytest.fixture
def tree(tmp_path):
    def tree(change=None, name="lab_nic", **files):
        """An entry for lab_nic's folder, with some modules rewritten or, by None, taken out."""
        folder = write_tree(tempfile.mkdtemp(dir=tmp_path), "v1", [KERNEL])
        for path in folder.rglob("*.ko"):
            content = files.get(path.stem, path.read_bytes())
            path.unlink()
            if content:
                path.write_bytes(change(content) if change else content)
        return {"name": name, "path": str(folder), "firmware": "/firmware"}

    return tree


def in_registry(registry, image, **fields):
    return {"name": "lab_nic", "image": f"{registry.address}/{image}", "registry_tls": {"insecure": True}, **fields}


def results(cells):
    return [cell.check or cell.state for cell in cells]


def test_a_sound_driver_passes_every_check_and_says_what_it_expects_of_the_kernel(check, tree):
    (cell,) = check(tree())
    assert cell.passed == ("mapping", "image", "modules", "firmware", "architecture", "vermagic", "dependencies")
    assert (cell.state, cell.assumed) == ("passed", ("uio",))


NEEDS_CORE = {"depends": ["lab_core"]}


@pytest.mark.parametrize(
    ("files", "fields", "failed", "reason"),
    [
        ({"lab_nic": None}, {}, "modules", "no module lab_nic"),
        ({"lab_core": b"not ELF"}, {}, "modules", "not a valid kernel module"),
        ({}, {"dir_name": "/usr"}, "modules", "set dirName"),
        ({}, {"firmware": "/fw"}, "firmware", "no firmware folder /fw"),
        ({"lab_core": make_ko("lab_core", architecture="aarch64")}, {}, "architecture", "built for aarch64"),
        ({"lab_core": make_ko("lab_core", kernel=MISBUILT)}, {}, "vermagic", MISBUILT),
        ({"lab_core": make_ko("lab_core", vermagic=f"{KERNEL} SMP")}, {}, "vermagic", f"'{KERNEL} SMP', and lab_nic"),
        ({"lab_nic": make_ko("lab_nic", versions={"lab_call": 6}, **NEEDS_CORE)}, {}, "dependencies", "lab_call"),
    ],
)
def test_a_cell_names_the_check_that_failed_and_why(check, tree, files, fields, failed, reason):
    (cell,) = check(tree(**files) | fields)
    assert (cell.state, cell.check) == ("failed", failed) and reason in cell.reason


def test_the_registry_is_asked_whatever_the_cache_holds(check, registry, tmp_path):
    entry = in_registry(registry, "moving:1")
    first = registry.push(write_tree(tmp_path / "a", "v1"), "moving:1")
    assert [(cell.state, cell.digest) for cell in check(entry)] == [("passed", first)]
    registry.push(write_tree(tmp_path / "b", "v2", [NEXT_KERNEL]), "moving:1")
    (cell,) = check(entry)
    assert cell.check == "modules" and f"moving:1: it has no modules for kernel {KERNEL}" in cell.reason


def test_an_installed_kernel_is_asked_for_its_modules_and_its_vermagic(check, tree, tmp_path):
    machine = Machine.create(tmp_path / "root")
    lacking, core = tree(lab_core=None), tree(name="lab_core") | {"firmware": None}
    (cell,) = check(lacking, machine=machine)
    assert cell.check == "dependencies" and "it needs lab_core, which neither" in cell.reason
    assert results(check(lacking, core, machine=machine)) == ["passed", "passed"]
    in_tree = [{"name": "snd-aloop"}, {"name": "absent"}, tree() | {"replaces": ["ext4"]}]
    assert results(check(*in_tree, machine=machine)) == ["passed", "dependencies", "dependencies"]
    plain = tree(name="lab_solo", lab_solo=make_ko("lab_solo", vermagic=f"{KERNEL} SMP"))
    assert (results(check(plain)), results(check(plain, machine=machine))) == (["passed"], ["vermagic"])
    assert check(tree() | {"selector": {"no": "such"}}, machine=machine) == ()


def test_signatures_are_checked_where_they_are_required(check, tree, tmp_path):
    ours, theirs = pair(), pair("Vendor key")
    cert = {"cert": ours.write(tmp_path / "keys")["cert"]}
    trees = [tree(), tree(theirs.signed), tree(ours.signed)]

    def each(fields=None, **options):
        return [results(check(one | (fields or {}), **options))[0] for one in trees]

    assert each() == ["passed"] * 3
    assert each(signed=True) == ["signature", "passed", "passed"]
    assert each(signed=True, settings={"keys": Keys(**cert)}) == ["signature", "signature", "passed"]
    assert each({"sign": cert}) == ["signature", "signature", "passed"]
    assert "lab_nic is signed by 'Vendor key'" in check(trees[1] | {"sign": cert})[0].reason
    machine = Machine.create(tmp_path / "root")
    machine.write("/sys/module/module/parameters/sig_enforce", "Y\n")
    assert each(machine=machine) == ["signature", "passed", "passed"]
    mixed = tree(lambda module: (theirs if b"name=lab_core" in module else ours).signed(module))
    assert results(check(mixed | {"sign": cert | {"files": "/opt/lib/modules/*/lab_n*.ko"}})) == ["passed"]


def test_what_is_missing_is_made_and_pushed_only_on_request(check, registry, tmp_path):
    unsigned = {"unsigned_image": f"{registry.address}/nic:{KERNEL}", "unsigned_image_registry_tls": {"insecure": True}}
    entry = in_registry(registry, "signed:1", sign=pair().write(tmp_path / "keys") | unsigned)

    def attempt(push, **settings):
        (tmp_path / "next.yaml").write_text(yaml.safe_dump(validation("next", KERNEL, push=push)))
        (cell,) = check(entry, kernels=(), manifests="next.yaml", settings=settings)
        return cell.check or cell.state, cell.built, "PUT /v2/signed/manifests/1" in registry.requests()

    assert attempt(True, dry=True) == ("build", False, False)
    assert attempt(True, managed=True) == ("image", False, False)
    assert attempt(False) == ("passed", True, False)
    assert attempt(True) == ("passed", True, True)
    assert attempt(True) == ("passed", False, True)


def test_a_build_that_fails_is_told_from_a_missing_image(check, registry, tmp_path):
    (tmp_path / "Dockerfile").write_text("FROM scratch\nCOPY missing.ko /opt/\n")
    (cell,) = check(in_registry(registry, "broken:1", build={"dockerfile": "Dockerfile"}))
    assert (cell.state, cell.check) == ("failed", "build") and "missing.ko" in cell.reason


@pytest.mark.quick
def test_the_playbook_catches_a_missing_mapping_a_missing_image_and_a_wrong_vermagic(registry, tmp_path):
    mapping = {"regexp": r"^6\.", "containerImage": f"{registry.address}/nic:$KERNEL_FULL_VERSION"}
    container = {"modprobe": {"moduleName": "lab_nic"}, "registryTLS": {"insecure": True}, "kernelMappings": [mapping]}
    module = {"apiVersion": "kmm.sigs.x-k8s.io/v1beta1", "kind": "Module", "metadata": {"name": "nic"}}
    module["spec"] = {"selector": {"a": "b"}, "moduleLoader": {"container": container}}
    asked = [validation("old", UNMAPPED, "v1beta1"), validation("new", KERNEL)]
    (tmp_path / "in.yaml").write_text(yaml.safe_dump_all([module, *asked]))
    variables = {
        "kernel_modules_manifests": "in.yaml",
        "kernel_modules_list": [{"name": "plugin", "module": False, "device_plugin": {"container": {"image": "a:1"}}}],
        "kernel_modules_kernels": f"- {MISBUILT}\n- {UNBUILT}\n",
        "kernel_modules_preflight_signed": "false",
        "kernel_modules_report": "report.json",
    }
    run = playbook.run("preflight", None, variables, cwd=tmp_path)
    assert (run.failed, run.changed) == ({"localhost": 1}, {})
    assert run.results("kmod_preflight_report")[0]["table"].splitlines()[:5] == [
        "KERNEL         ARCH    nic               plugin",
        "6.2.0-1-amd64  x86_64  FAILED: vermagic  skipped",
        "6.3.0-1-amd64  x86_64  FAILED: image     skipped",
        "7.0.0-1-amd64  x86_64  FAILED: mapping   skipped",
        "6.1.0-1-amd64  x86_64  ok                skipped",
    ]
    for reason in (f"vermagic '{KERNEL} ", f"nic:{UNBUILT}: no such image", f"no mapping fits kernel {UNMAPPED}"):
        assert reason in run.errors
    report = json.loads((tmp_path / "report.json").read_text())
    assert report["preflight"]["summary"] == {"failed": 3, "unbuilt": 0, "passed": 1, "skipped": 4}
    old, new = (each["status"] for each in report["preflight"]["validations"])
    assert list(old["crStatuses"]) == ["default/nic", "nic", "default/plugin", "plugin"]
    assert old["crStatuses"]["nic"]["verificationStatus"] == "Failure"
    assert old["crStatuses"]["nic"]["statusReason"].startswith("mapping not found")
    assert new["modules"][0] == {
        "name": "nic",
        "namespace": "default",
        "verificationStatus": "Success",
        "verificationStage": "Done",
        "statusReason": "verified image exists",
        "lastTransitionTime": report["created"],
    }


def test_the_playbook_reads_an_inventorys_kernels_and_changes_no_node(registry, tmp_path):
    machines = {"a": Machine.create(tmp_path / "a"), "b": Machine.create(tmp_path / "b", (KERNEL, MISBUILT))}
    hosts = {name: machine.host_variables() for name, machine in machines.items()}
    hosts["lost"] = {"ansible_host": "127.0.0.1", "ansible_port": free_port()}

    def files():
        paths = (path for machine in machines.values() for path in machine.root.rglob("*"))
        return {path: path.is_file() and path.read_bytes() for path in paths if path.name != "executions"}

    before = files()
    entry = in_registry(registry, "nic:$KERNEL_FULL_VERSION")
    variables = {"kernel_modules_list": [entry], "kernel_modules_report": "report.json"}
    run = playbook.run("preflight", playbook.inventory_of(**hosts), variables, cwd=tmp_path)
    assert (run.failed, run.unreachable, run.changed) == ({"b": 1}, {"lost": 1}, {}), run.errors
    assert files() == before and machines["a"].take_executions() == 1
    cells = json.loads((tmp_path / "report.json").read_text())["preflight"]["cells"]
    assert [(cell["kernel"], cell["check"], cell["hosts"]) for cell in cells] == [
        (KERNEL, "", ["a", "b"]),
        (MISBUILT, "vermagic", ["b"]),
    ]
