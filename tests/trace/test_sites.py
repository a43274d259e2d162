import sys
from pathlib import Path

from workbench.guest.trace.sites import NO_SITE, Sites

LIBRARY_CALL = eval(compile("lambda sites: sites.of_frame(sys._getframe())", "<library>", "eval"))


def test_a_library_call_is_charged_to_the_line_above_it_and_listed_once():
    sites = Sites(str(Path(__file__).parent))
    numbers, line = [LIBRARY_CALL(sites) for _ in range(3)], sys._getframe().f_lineno
    assert numbers == [0, 0, 0]
    assert LIBRARY_CALL(sites) == 1
    assert sites.take_new() == [("test_sites.py", line), ("test_sites.py", line + 2)]
    assert sites.take_new() == []
    sites.forget_reported()
    assert len(sites.take_new()) == 2


def test_code_outside_the_project_has_no_site(tmp_path):
    assert LIBRARY_CALL(Sites(str(tmp_path))) == NO_SITE
