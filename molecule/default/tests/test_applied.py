def test_each_kernel_runs_its_own_build_with_firmware_and_parameters(node):
    node.assert_runs("v1")


def test_the_in_tree_dependency_comes_from_the_node(host):
    assert host.file("/sys/module/uio/holders/lab_nic").exists
    assert host.file("/sys/module/uio/taint").content_string.strip() == ""


def test_a_module_that_nothing_needs_is_not_loaded(host):
    assert not host.file("/sys/module/lab_aux").exists


def test_the_node_is_labelled_ready_with_its_version(node):
    node.assert_labelled("v1")


def test_two_runs_record_one_event(node):
    assert node.events() == [("Normal", "ModuleLoaded")]
