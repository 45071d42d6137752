from yarn_grass.scheduling.placement import Ask, Placement


def test_slots_are_asked_for_near_the_input_and_the_last_waits_to_see_where_they_land():
    placement = Placement("abcd")
    assert placement.ask(3, set(), ["c", "elsewhere"], now=0) == Ask(2, ("c", "a"), frozenset())
    assert placement.ask(1, {"c", "a"}, ["c"], now=1) == Ask(1, ("b",), frozenset())


def test_a_crowded_node_is_shunned_for_a_while_only():
    placement = Placement("ab")
    assert placement.ask(1, {"a"}, [], now=10).never_on == {"a"}
    assert placement.ask(1, {"a"}, [], now=14).never_on == set()


def test_a_cluster_of_one_node_is_asked_for_everything_at_once():
    assert Placement("a").ask(3, set(), [], now=0).count == 3
    assert Placement("a").ask(2, {"a"}, [], now=0).never_on == set()


def test_bad_nodes_are_avoided_but_never_all():
    placement = Placement("abc")
    for node in "abc":
        placement.avoid(node)
    assert placement.ask(1, set(), [], now=0) == Ask(1, ("c",), frozenset("ab"))
