from tests.lab.guest import Guest


def test_removal_leaves_the_files_and_modules_of_an_untouched_node(node, tmp_path):
    loaded = "cut -d' ' -f1 /proc/modules | sort"
    with Guest(tmp_path, node.name) as untouched:
        untouched.start_pristine(node.guest.kernel)
        assert node.guest.run(loaded).stdout == untouched.run(loaded).stdout
        assert node.guest.files() == untouched.files()


def test_removal_takes_the_labels_away_and_is_recorded(node):
    node.assert_labelled(None)
    assert ("Normal", "ModuleUnloaded") in node.events()
