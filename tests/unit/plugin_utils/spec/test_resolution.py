import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.plugin_utils._models.source import RegistryTLS
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec import (
    NoMappingError,
    kernel_variables,
    load,
    resolve,
)
from ansible_collections.baremetal.kmod.plugins.plugin_utils._spec.fields.variables import expand
from hypothesis import given
from hypothesis import strategies as st

from .inputs import IMAGE, KERNEL, kmm, native, refusal


@pytest.mark.parametrize(
    ("kernel", "full", "xyz"),
    [
        ("1.2.3+4", "1.2.3_4", "1.2.3_4"),
        ("6.8.9-100.fc38.x86_64", "6.8.9-100.fc38.x86_64", "6.8.9"),
        ("6.1.21-v8+", "6.1.21-v8", "6.1.21"),
        ("6.6.51+rpt-rpi-v8", "6.6.51_rpt-rpi-v8", "6.6.51_rpt"),
        ("5.14.0-1.el9.aarch64+64k", "5.14.0-1.el9.aarch64_64k", "5.14.0"),
        ("6.1-rc1", "6.1-rc1", "6.1.rc1"),
    ],
)
def test_a_release_gives_kmms_variables(kernel, full, xyz):
    x, y, z = xyz.split(".")
    expected = {"FULL_VERSION": full, "VERSION": full, "XYZ": xyz, "X": x, "Y": y, "Z": z}
    assert kernel_variables(kernel) == {f"KERNEL_{name}": value for name, value in expected.items()}


@given(st.text("ab1.-_+~", max_size=30))
def test_any_release_makes_a_valid_tag(suffix):
    image = resolve(native(image="example.com/nic:$KERNEL_FULL_VERSION"), "6.1.0" + suffix).source.image
    assert not set(image) & set("+~")


@pytest.mark.parametrize(
    ("template", "result"),
    [
        ("$A-${A}b", "a-ab"),
        ("${N-d} ${N:-d} ${N=d} ${N:=d}", "d d d d"),
        ("${A-d} ${A:-$N} ${E-d} ${E:-d}", "a a  d"),
        ("${A+o} ${A:+o} ${N+o}${N:+$N}", "o o "),
        ("${N:-$A.${A}} ${N--1}", "a.a -1"),
        ("$$A $$$A $", "$A $a $"),
    ],
)
def test_every_form_of_variable_expands(template, result):
    assert expand(template, {"A": "a", "E": ""}) == result


@given(st.text("${}A:-+", max_size=12))
def test_doubled_dollars_keep_any_text_as_it_is(text):
    assert expand(text.replace("$", "$$"), {}) == text


@pytest.mark.parametrize(
    ("image", "message"),
    [
        ("example.com/nic", "has no tag or digest"),
        ("example.com:5000/nic", "has no tag or digest"),
        ("example.com/nic:", "malformed tag"),
        ("example.com/nic@sha256:abc", "malformed digest"),
        ("example.com/Nic:1", "malformed name"),
        ("-nic:1", "malformed name"),
        ("https://example.com/nic:1", "is a URL"),
        ("./nic.tar", "is a path"),
        ("me:secret@example.com/nic:1", "cannot hold a user or password"),
        ("nic:${KERNEL_FULL_VERSON}", "did you mean KERNEL_FULL_VERSION?"),
        ("nic:$KERNEL_XYZ_rt", "did you mean ${KERNEL_XYZ}_rt?"),
        ("nic:${KERNEL_X", "closing brace"),
    ],
)
def test_a_bad_image_is_refused_with_no_kernel_at_hand(image, message):
    found = refusal(native, image=image)
    assert message in found
    assert "me:secret" not in found


@pytest.mark.parametrize(
    ("image", "policy"),
    [("nic:latest", "Always"), ("[::1]:5000/a/b:1", "IfNotPresent"), ("nic@sha256:" + "0" * 64, "IfNotPresent")],
)
def test_the_pull_policy_follows_the_tag(image, policy):
    source = resolve(native(image=image), KERNEL).source
    assert (source.image, source.pull_policy) == (image, policy)


@pytest.mark.parametrize(
    ("pattern", "kernel", "fits"),
    [
        ({"regexp": "el9"}, "5.14.0-1.el9.x86_64", True),
        ({"regexp": "EL9"}, "5.14.0-1.el9.x86_64", False),
        ({"regexp": r"^[[:digit:]]+\.\Q1.0\E-\d+-\pL+64\z"}, KERNEL, True),
        ({"regexp": "v8$"}, "6.1.21-v8+", True),
        ({"regexp": r"\+rpt"}, "6.6.51+rpt-rpi-v8", True),
        ({"literal": "6.1.21-v8"}, "6.1.21-v8+", True),
        ({"literal": "6.1.0"}, KERNEL, False),
    ],
)
def test_the_first_mapping_that_fits_wins(pattern, kernel, fits):
    driver = native(mappings=[pattern | {"image": "first:1"}, {"literal": kernel, "image": "second:1"}])
    assert resolve(driver, kernel).source.image == ("first:1" if fits else "second:1")


def test_no_mapping_names_the_kernel_and_what_was_tried():
    driver = native(image=IMAGE, mappings=[{"literal": "5.4.0-1"}, {"regexp": "el9"}])
    with pytest.raises(NoMappingError, match=f"{KERNEL}; tried literal '5.4.0-1', regexp 'el9'"):
        resolve(driver, KERNEL)


def test_a_mapping_replaces_the_lists_and_tls_of_its_container_whole():
    container = {"inTreeModulesToRemove": ["b-c", "a"], "registryTLS": {"insecure": True}}
    inherited = resolve(kmm(container=container), KERNEL)
    cleared = resolve(kmm(container=container, mapping={"inTreeModulesToRemove": [], "registryTLS": {}}), KERNEL)
    assert (inherited.settings.replaces, inherited.source.tls) == (("b_c", "a"), RegistryTLS(insecure=True))
    assert (cleared.settings.replaces, cleared.source.tls) == ((), RegistryTLS())


def test_build_and_sign_are_merged_and_only_sign_is_expanded():
    shared = {
        "build": {
            "dockerfile_config_map": "a",
            "args": {"Z": "1", "M": "$KERNEL_X"},
            "secrets": "s",
            "kaniko_tag": "1",
        },
        "sign": {"key_secret": "k", "cert_secret": "c", "files": ["/opt/$MOD_NAME.ko"]},
    }
    own = {
        "build": {"args": {"C": "2", "Z": "2", "B": "2"}, "secrets": "s", "kaniko_tag": "2"},
        "sign": {"key_secret": "k2", "files": ["/opt/$KERNEL_X.ko"], "unsigned_image": "u:$KERNEL_XYZ"},
    }
    resolved = resolve(native(image=IMAGE, **shared, mappings=[{"regexp": ".", **own}]), KERNEL)
    build, sign = resolved.recipe, resolved.sign
    assert list(build.args.items()) == [("Z", "2"), ("M", "$KERNEL_X"), ("B", "2"), ("C", "2")]
    assert (build.dockerfile_config_map, build.secrets, build.kaniko_tag) == ("a", ("s", "s"), "1")
    assert (sign.key_secret, sign.cert_secret, sign.unsigned_image) == ("k2", "c", "u:6.1.0")
    assert sign.files == ("/opt/nic.ko", "/opt/6.ko")


def test_relative_paths_are_found_once_the_kernel_is_known(tmp_path):
    (tmp_path / "second/6.1.0").mkdir(parents=True)
    entries = [{"name": "a", "path": "$KERNEL_XYZ"}, {"name": "b", "image": "oci:$KERNEL_XYZ:v1"}]
    folder, archive = load(None, entries, None, [tmp_path / "first", tmp_path / "second"]).drivers
    assert resolve(folder, KERNEL).source.path == f"{tmp_path}/second/6.1.0"
    assert resolve(archive, KERNEL).source.image == f"oci:{tmp_path}/second/6.1.0:v1"
    with pytest.raises(KmodError, match=f"'6.2.0' is not in {tmp_path}/first or {tmp_path}/second"):
        resolve(folder, "6.2.0-1")
