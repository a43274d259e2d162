import os

import numba

from ports.runtime import kernel_cache


def test_a_new_port_pushes_out_the_one_that_was_used_longest_ago(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(kernel_cache, "_MOST_CACHED_PORTS", 3)
    old = [tmp_path / f"port_{n:032x}" for n in range(3)]
    for age, folder in enumerate([tmp_path / "port_of_someone_else", *old]):
        folder.mkdir()
        os.utime(folder, (age, age))
    kernel_cache._make_room(str(old[0]))

    kernel_cache.with_cache(numba.njit(lambda: 1))

    assert [folder.exists() for folder in old] == [True, False, True]
    assert len([*tmp_path.iterdir()]) == 4
