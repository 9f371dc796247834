"""Hosts that go through a play at their own pace."""

from types import SimpleNamespace

from ansible_collections.baremetal.kmod.plugins.plugin_utils._ansible.run_once import enlist, notes_if_last


def test_only_the_last_host_that_is_still_in_the_play_gets_the_notes(tmp_path):
    playing = ["a", "b", "c"]

    def action(host):
        play = SimpleNamespace(strategy="ansible.builtin.free")
        variables = {"inventory_hostname": host, "ansible_play_hosts": playing}
        return SimpleNamespace(
            play=play, keep_result_to_host=lambda: None, variables=variables, call_path=tmp_path.joinpath
        )

    for host in playing:
        enlist(action(host), "report")
    playing.remove("c")
    with notes_if_last(action("b"), "report", {"of": "b"}) as notes:
        assert notes is None
    with notes_if_last(action("a"), "report", {"of": "a"}) as notes:
        assert notes == {"a": {"of": "a"}, "b": {"of": "b"}, "c": None}
