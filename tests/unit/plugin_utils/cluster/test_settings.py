import json

import pytest
from ansible_collections.baremetal.kmod.plugins.module_utils._errors import KmodError
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster import connect
from ansible_collections.baremetal.kmod.plugins.plugin_utils._cluster.api.options import settings_from

INJECTED = {"K8S_AUTH_HOST": "https://127.0.0.1:2", "K8S_AUTH_API_KEY": "injected"}


def kubeconfig(port=1, **user):
    return {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c", "user": "u"}}],
        "clusters": [{"name": "c", "cluster": {"server": f"https://127.0.0.1:{port}"}}],
        "users": [{"name": "u", "user": user or {"token": "s3cret"}}],
    }


def aim(options, environ=None, search=()):
    """The port that a client would call, and the Authorization headers that it would send."""
    configuration = connect(options, environ or {}, search)._configuration
    return int(configuration.host.rpartition(":")[2]), [a["value"] for a in configuration.auth_settings().values()]


@pytest.fixture
def home(tmp_path):
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube" / "config").write_text(json.dumps(kubeconfig(9, token="stray")))
    return {"HOME": str(tmp_path)}


@pytest.mark.parametrize(
    ("options", "environ"),
    [
        ({}, {"KUBECONFIG": "/some/file", "KUBERNETES_SERVICE_HOST": "127.0.0.1"}),
        ({"kubeconfig": " ", "host": "", "cluster": ""}, {"K8S_AUTH_HOST": ""}),
        ({"kubeconfig": {}, "proxy_headers": {"user_agent": None}}, {"K8S_AUTH_VERIFY_SSL": "no"}),
        ({"cluster": False, "kubeconfig": "file"}, INJECTED),
        ({"cluster": "False"}, INJECTED),
    ],
)
def test_no_cluster_is_used_unless_asked_for(options, environ, home):
    assert connect(options, {**home, **environ}, []) is None


def test_cluster_true_prefers_the_kubeconfig_variable_to_the_home_folder(home, tmp_path):
    assert aim({"cluster": True}, home) == (9, ["Bearer stray"])
    (tmp_path / "a").write_text(json.dumps(kubeconfig(3)))
    (tmp_path / "b").write_text(json.dumps(kubeconfig(4)).replace('"c"', '"other"'))
    listed = ":".join(str(tmp_path / name) for name in ("absent", "a", "b"))
    assert aim({"cluster": True}, {**home, "KUBECONFIG": listed})[0] == 3


def test_a_stray_kubeconfig_lends_neither_its_server_nor_its_token(home):
    assert aim({}, {**home, **INJECTED}) == (2, ["Bearer injected"])
    assert aim({"host": "127.0.0.1:5"}, home) == (5, [])
    with pytest.raises(KmodError, match="no server"):
        connect({}, {**home, "K8S_AUTH_API_KEY": "injected"}, [])


def test_options_beat_the_environment():
    assert aim({"api_key": "mine"}, INJECTED) == (2, ["Bearer mine"])
    assert aim({"host": "127.0.0.1:5"}, INJECTED) == (5, ["Bearer injected"])
    assert aim({"username": "u", "password": "p"}, INJECTED) == (2, ["Basic dTpw"])
    assert aim({"kubeconfig": kubeconfig()}, INJECTED) == (1, ["Bearer s3cret"])
    assert aim({"kubeconfig": kubeconfig(), "api_key": "mine"}) == (1, ["Bearer mine"])


def test_aliases_and_lists_are_understood():
    environ = {**INJECTED, "K8S_AUTH_SSL_CA_CERT": "ca", "K8S_AUTH_IMPERSONATE_GROUPS": "a, b"}
    settings = settings_from({"verify_ssl": "no"}, environ)
    assert (settings.validate_certs, settings.ca_cert, settings.impersonate_groups) == (False, "ca", ("a", "b"))
    assert "injected" not in repr(settings)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_relative_kubeconfig_is_found_in_any_search_folder_and_encoding(tmp_path, encoding):
    (tmp_path / "config").write_text(json.dumps(kubeconfig(), indent=1), encoding, newline="\r\n")
    assert aim({"kubeconfig": "config"}, search=[tmp_path / "elsewhere", tmp_path])[0] == 1


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        ("s3cret", "not a kubeconfig"),
        ("users:\n  token: *s3cret", "line 2"),
        ("token: s3cret", "current-context"),
        (json.dumps({**kubeconfig(), "contexts": [{"name": "c", "token": "s3cret"}]}), "key context"),
    ],
)
@pytest.mark.parametrize("persist", [False, True])
def test_a_bad_kubeconfig_is_named_and_not_quoted(tmp_path, text, cause, persist):
    (tmp_path / "config").write_text(text)
    with pytest.raises(KmodError, match=cause) as raised:
        connect({"kubeconfig": "config", "persist_config": persist}, {}, [tmp_path])
    assert str(tmp_path / "config") in str(raised.value)
    assert "s3cret" not in str(raised.value).replace(str(tmp_path), "")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"kubeconfig": "absent"}, "no file at absent"),
        ({"kubeconfig": "users:\n- token: s3cret"}, "inline"),
        ({"kubeconfig": json.dumps(kubeconfig()), "context": "other"}, "name other"),
        ({"kubeconfig": ["s3cret"]}, "kubeconfig: a list"),
        ({"kubeconfig": kubeconfig(), "context": "other"}, "name other"),
        ({"host": "https://me:s3cret@:port"}, "not a URL"),
        ({"api_timeout": 0}, "api_timeout"),
        ({"validate_certs": "maybe"}, "neither true nor false"),
        ({"ca_cert": __file__}, "CA certificate"),
        ({"client_cert": __file__}, "PEM pair"),
        ({"client_cert": __file__, "client_key": "-----BEGIN\ns3cret"}, "client_key"),
        ({"client_key": __file__}, "needs client_cert"),
    ],
)
def test_bad_options_name_their_cause(options, cause):
    with pytest.raises(KmodError, match=cause) as raised:
        connect({"host": "127.0.0.1:1", **options}, {}, [])
    assert "s3cret" not in str(raised.value)
