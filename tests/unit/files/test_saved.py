"""Each kind of file that a user gives, in each way that it may have been saved."""

import base64
import json

import pytest
import yaml
from ansible.parsing.dataloader import DataLoader
from ansible.parsing.vault import VaultLib, VaultSecret
from ansible_collections.baremetal.kmod.plugins.module_utils._devices import templates
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.plugin_utils import _cluster, _spec
from ansible_collections.baremetal.kmod.plugins.plugin_utils._ansible.action import Action
from ansible_collections.baremetal.kmod.plugins.plugin_utils._ansible.sources import locator
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images import Bundle, Images
from ansible_collections.baremetal.kmod.plugins.plugin_utils._images.registries import Remote
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build import BuildSettings, ImageBuilder
from ansible_collections.baremetal.kmod.plugins.plugin_utils._jobs.build.signing import Keys
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.plain import plain
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.source import Source
from ansible_collections.baremetal.kmod.plugins.plugin_utils._report import files as reports
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec.accelerators import load_accelerators
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec.accelerators.provisioning import (
    qat_settings,
    read_provisioning,
)
from cryptography.hazmat.primitives.serialization import Encoding

from tests.support.accelerators import resource, template
from tests.support.keys import pair, signer
from tests.support.kofiles import build_id, make_ko
from tests.unit.files.samples import ACCELERATORS, OBJECTS
from tests.unit.files.test_fuzzing import BUNDLE
from tests.unit.plugin_utils.cluster.test_settings import kubeconfig
from tests.unit.plugin_utils.images.samples import KERNEL, MODULES, tar
from tests.unit.plugin_utils.jobs.build.test_compiling import CONF, FOLDER, compile_tree
from tests.unit.plugin_utils.spec.inputs import IMAGE
from tests.unit.plugin_utils.spec.test_ansible_values import load_vars
from tests.unit.plugin_utils.spec.test_as_written import parameters

SECRETS = [("default", VaultSecret(b"open sesame"))]
PAIR = pair(kind="ecdsa")
DOCKERFILE = f"FROM {IMAGE}\nRUN make \\\n  all\n"


def windows(text, encoding):
    return f"\ufeff{text}".replace("\n", "\r\n").encode(encoding)


def vaulted(data):
    return VaultLib(SECRETS).encrypt(data).decode()


ENCODINGS = {
    "clean": str.encode,
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "notepad": lambda text: windows(text, "utf-8"),
    "powershell": lambda text: windows(text, "utf-16-le"),
    "big-endian": lambda text: windows(text, "utf-16-be"),
}
WAYS = ENCODINGS | {
    "vault": lambda text: vaulted(text).encode(),
    "vault of utf-16": lambda text: vaulted(windows(text, "utf-16-le")).encode(),
    "vault in notepad": lambda text: windows(vaulted(text), "utf-8"),
    "vault in powershell": lambda text: windows(vaulted(text), "utf-16-le"),
}
LAYOUTS = {
    "json": lambda objects: json.dumps(objects, indent="\t"),
    "jq": lambda objects: "\n".join(json.dumps(each, indent=0) for each in objects),
    "empty documents": lambda objects: "---\n# none\n---\n" + yaml.safe_dump_all(objects) + "---\n...\n",
    "merge keys": lambda objects: (
        yaml.safe_dump_all({"X": [{}, each], "kind": each["kind"]} for each in objects)
        .replace("X:", "<<:")
        .replace("- {}", "- &none {}\n- *none")
    ),
}


def reader(secrets=SECRETS):
    loader = DataLoader()
    loader.set_vault_secrets(secrets)
    return Action(task=None, connection=None, play_context=None, loader=loader, templar=None).read


@pytest.fixture
def save(tmp_path):
    def save(data, name="Mes pilotes.YAML"):
        path = tmp_path / "Données (copy 2) 驱动" / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(data)
        return path

    return save


def kmm_kinds(path, read):
    spec = _spec.load(str(path.parent), None, None, [], read)
    keys, recipe = [driver.key for driver in spec.drivers], spec.data("ConfigMap", "default", "recipe")
    return keys, spec.drivers[0].pod_annotations, len(spec.validations), spec.pull_secrets, recipe


def intel_kinds(path, read):
    wanted = load_accelerators(str(path), None, {}, [], read)
    return sorted(each.family.name for each in wanted.accelerators), len(wanted.mappings)


def connect(path, read, option="kubeconfig", **options):
    return _cluster.connect({option: str(path), **options}, {}, [], read)


def server_and_token(path, read):
    configuration = connect(path, read)._configuration
    return configuration.host, [each["value"] for each in configuration.auth_settings().values()]


def cluster_authority(path, read):
    """A certificate that is no authority's can only be counted."""
    client = connect(path, read, "ca_cert", host="127.0.0.1:1")
    return client._pool.connection_pool_kw["ssl_context"].cert_store_stats()["x509"]


def client_pair(path, read):
    """OpenSSL refuses a key that is not the certificate's."""
    return connect(path, read, "client_cert", host="127.0.0.1:1", client_key=str(path))._configuration.host


def logins(path, read):
    registries = Images(path.parent / "cache", auth_file=str(path), read=read)._puller.registries
    with registries.cache.opened():
        return json.loads(registries.logins(Remote(IMAGE)))


def registry_authority(path, read):
    registries = Images(path.parent / "cache", ca_file=str(path), read=read).registries
    with registries.cache.opened():
        return registries.certificates().decode().replace("\r\n", "\n")


def signing_pair(path, read):
    made = signer({"key": str(path), "cert": str(path)}, read=read)
    made.check()
    return made.certificate


def recipe_of(folder, read, manifests=None, **build):
    spec = _spec.load(manifests, [{"name": "own", "image": IMAGE, "build": build}], None, [], read)
    image_builder = ImageBuilder(
        spec, Images(folder / "cache"), lambda: None, BuildSettings(folder / "run", keys=Keys(read=read))
    )
    inputs, doubt = image_builder.inputs_of(spec.drivers[0], KERNEL, "x86_64")
    if doubt:
        raise KmodError(doubt)
    return inputs


def is_the_dockerfile(path, read, **build):
    (clean := path.with_name("clean")).write_text(DOCKERFILE)
    found = recipe_of(path.parent, read, **(build or {"dockerfile": str(path)}))
    return found == recipe_of(path.parent, read, dockerfile=str(clean))


KMM = (
    ["default/nic", "drivers/far"],
    {"note": "café \U0001f680"},
    1,
    {("default", "pull"): b"{}"},
    {"dockerfile": f"FROM {IMAGE}\nRUN make\n".encode()},
)
INTEL = (["dsa", "gpu", "qat"], 1)
CLUSTER = ("https://127.0.0.1:1", ["Bearer s3cret"])
AUTHS = {"auths": {"example.com": {"auth": "dTpw"}}}
KINDS = {
    kmm_kinds: (yaml.safe_dump_all(OBJECTS, allow_unicode=True), KMM),
    intel_kinds: (yaml.safe_dump_all(ACCELERATORS), INTEL),
    server_and_token: (yaml.safe_dump(kubeconfig()), CLUSTER),
    cluster_authority: (PAIR.cert().decode(), 1),
    client_pair: ((PAIR.cert() + PAIR.key()).decode(), CLUSTER[0]),
    logins: (json.dumps(AUTHS, indent=1), AUTHS),
    registry_authority: (PAIR.cert().decode(), PAIR.cert().decode()),
    signing_pair: ((PAIR.key() + PAIR.cert()).decode(), PAIR.certificate),
    is_the_dockerfile: (DOCKERFILE, True),
}
each_kind = pytest.mark.parametrize("kind", KINDS, ids=lambda kind: kind.__name__)


@each_kind
@pytest.mark.parametrize("way", WAYS)
def test_a_file_gives_the_right_values_however_it_was_saved(save, kind, way):
    text, right = KINDS[kind]
    assert kind(save(WAYS[way](text)), reader()) == right


@each_kind
@pytest.mark.parametrize("secrets", [[], [("default", VaultSecret(b"wrong"))]], ids=["none", "wrong"])
def test_a_vault_that_does_not_open_is_named(save, kind, secrets):
    with pytest.raises(KmodError, match=r"Mes pilotes\.YAML.* encrypted with Ansible Vault"):
        kind(save(WAYS["vault"](KINDS[kind][0])), reader(secrets))


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("kind", "objects"),
    [(kmm_kinds, OBJECTS), (intel_kinds, ACCELERATORS), (server_and_token, [kubeconfig() | {"kind": "Config"}])],
    ids=["kmm", "intel", "kubeconfig"],
)
def test_yaml_gives_the_right_values_however_it_is_laid_out(save, kind, objects, layout):
    text = LAYOUTS[layout](objects)
    text = text[1:-1].strip() if (kind, layout) == (server_and_token, "json") else text
    assert kind(save(text.encode()), reader()) == KINDS[kind][1]


@pytest.mark.parametrize("kind", [cluster_authority, registry_authority])
def test_an_authority_may_be_der(save, kind):
    assert kind(save(PAIR.cert(Encoding.DER)), reader()) == KINDS[kind][1]


def test_a_list_of_kubeconfigs_passes_over_an_empty_one_and_names_one_that_the_library_cannot_read(save):
    text = KINDS[server_and_token][0]
    empty, notepad = save(b"", "empty"), save(WAYS["notepad"](text), "notepad")
    assert server_and_token(f"{empty}:{notepad}:{save(text.encode())}", reader()) == CLUSTER
    for way in ("powershell", "vault"):
        with pytest.raises(KmodError, match="odd must be UTF-8 and not in a vault"):
            server_and_token(f"{notepad}:{save(WAYS[way](text), 'odd')}", reader())


def test_a_signature_policy_in_a_vault_is_named(save, tmp_path):
    with pytest.raises(KmodError, match="encrypted with Ansible Vault"):
        Images(tmp_path / "cache", signature_policy=save(WAYS["vault"]("{}")))


@pytest.mark.parametrize("way", ["clean", "crlf", "notepad", "vault"])
def test_a_vars_file_may_have_anchors_and_merge_keys(save, way):
    loader = DataLoader()
    loader.set_vault_secrets(SECRETS)
    raw = loader.load_from_file(str(save(WAYS[way]("list:\n- &a {name: a, version: v1}\n- <<: *a\n  name: b\n"))))[
        "list"
    ]
    assert plain(raw)[1] == {"name": "b", "version": "v1"}
    drivers = _spec.load(None, plain(raw), None, [], reader(), locator(raw)).drivers
    assert [driver.name for driver in drivers] == ["a", "b"]


@pytest.mark.parametrize("way", ENCODINGS)
def test_a_file_may_be_put_in_a_config_map_as_it_was_saved(save, way):
    def files(family, text):
        path = save(json.dumps(resource(family, provisioningConfig="a")).encode())
        (entry,) = load_accelerators(str(path), None, {}, []).accelerators
        return read_provisioning(entry, {f"{family}.conf": ENCODINGS[way](text)})[f"{family}.conf"]

    assert templates.parse(files("dsa", template("app") + "\n"), "dsa")["dsa0"]["wq0.0"]["name"] == "app"
    assert qat_settings(files("qat", "ServicesEnabled=dc\nAutoresetEnabled=on\n")) == ("dc", True)
    data = {"dockerfile": base64.b64encode(ENCODINGS[way](DOCKERFILE)).decode()}
    path = save(json.dumps({"kind": "ConfigMap", "metadata": {"name": "a"}, "binaryData": data}).encode())
    assert is_the_dockerfile(path, reader(), manifests=str(path), dockerfile_config_map="a")


@pytest.mark.parametrize("way", ENCODINGS)
def test_dkms_conf_builds_the_same_module(tmp_path, way):
    (tmp_path / "source").mkdir()
    (tmp_path / "source/dkms.conf").write_bytes(ENCODINGS[way](CONF + "MAKE='echo é > nic.ko'\n"))
    assert compile_tree(tmp_path, {}) == {f"{FOLDER}/nic.ko": "é\n"}


def test_a_dkms_script_with_windows_line_ends_is_named(tmp_path):
    files = {"dkms.conf": CONF + "PRE_BUILD=first.sh\n", "first.sh": "#!/bin/sh\r\ntrue\r\n"}
    assert "first.sh, which dkms.conf runs, has Windows line ends" in compile_tree(tmp_path, files)


def test_an_address_that_yaml_took_for_a_number_never_reaches_the_kernel(tmp_path):
    text = "kernel_modules_list:\n- name: nic\n  parameters: {debug: 1, mac: %s}\n"
    assert load_vars(tmp_path, text % "'52:54:00:12:34:56'").drivers[0].loader.settings.parameters == (
        "debug=1",
        "mac=52:54:00:12:34:56",
    )
    assert parameters(tmp_path, text % "52:54:00:12:34:56") == ("debug=1", "mac=52:54:00:12:34:56")


def test_firmware_in_a_vault_never_reaches_a_node(save, tmp_path):
    source = Source(path=str(save(WAYS["vault"]("code"), "nic.bin").parent), firmware="/")
    with pytest.raises(KmodError, match=r"nic\.bin is encrypted with Ansible Vault"):
        Images(tmp_path / "cache").payload(source, KERNEL, "x86_64", [])


def test_archives_and_reports_may_have_any_path(save):
    path = save(tar({f"{MODULES}/nic.ko": make_ko("nic")}), "Pilote été.TAR")
    payload = Images(path.parent / "cache").payload(Source(path=str(path)), KERNEL, "x86_64", ["nic"])
    assert payload.modules["nic"].build_id == build_id("nic")
    assert len(Bundle(save(BUNDLE, "Paquet été.TAR"), path.parent / "work").index.drivers) == 1
    for name, start in (("État 1.JSON", "{"), ("État 1.HTML", "<!")):
        reports.write([], path.with_name(name), "apply", False)
        assert path.with_name(name).read_text("utf-8").startswith(start)
