SERIES_NOW = {"old-kernel": "6.12.", "new-kernel": "6.1."}


def test_the_other_kernel_boots_with_the_last_good_build_and_no_registry(node, host):
    assert host.check_output("uname -r").startswith(SERIES_NOW[node.name])
    node.assert_runs("v2")


def test_no_unit_failed_during_the_boot(host):
    assert host.check_output("systemctl list-units --failed --no-legend") == ""
