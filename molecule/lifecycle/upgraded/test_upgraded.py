def test_an_upgrade_replaces_the_driver_its_library_and_its_firmware(node):
    node.assert_runs("v2")


def test_the_label_follows_the_upgrade(node):
    node.assert_labelled("v2")
