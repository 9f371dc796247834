def test_a_failed_upgrade_leaves_the_old_build_running_with_its_firmware(node):
    assert "lab_nic: the device did not answer" in node.guest.run("dmesg").stdout
    node.assert_runs("v2")


def test_the_label_names_the_build_that_runs(node):
    node.assert_labelled("v2")


def test_the_failure_is_a_warning_event(node):
    assert "Warning" in [kind for kind, _ in node.events()]
