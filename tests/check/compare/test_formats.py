"""Written files are compared by content, in whole programs and in replays alike."""

import bz2
import gzip
import io
import lzma
import os
import pickle
import shutil
import sqlite3
import sys
import tarfile
import tracemalloc
import zipfile
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workbench.guest.compare.files import compare_file
from workbench.guest.compare.formats import parts
from workbench.guest.compare.formats.side_files import file_sets
from workbench.guest.compare.lines import ROUNDING
from workbench.guest.compare.output import add_files
from workbench.guest.compare.snapshot import Snapshot
from workbench.guest.messages.outputs import OutputComparison, OutputTolerance

INEXACT = OutputTolerance(ROUNDING["float64"])
FLOATS = np.linspace(1, 2, 60) ** 0.5
COUNTS = 10**12 + np.arange(60)

needs = pytest.importorskip


@dataclass
class Result:
    level: object
    count: object


# Each writes `level` and `count`. `run` changes only how and when they are stored.


def hdf5(path, level, count, run, **options):
    with needs("h5py").File(path, "w", **options) as file:
        file.create_dataset("a/level", data=level, chunks=(7 + run,), compression="gzip")
        file.create_dataset("count", data=count, track_times=True)
        file["names"] = ["one", "two"]
        file["a/loop"] = file["a"]
        file.attrs["points_to"] = file["count"].ref


def hdf5_attributes(path, level, count, run):
    with needs("h5py").File(path, "w") as file:
        file.create_group("a").attrs.update(level=level, count=count)


def hdf5_records(path, level, count, run):
    h5py = needs("h5py")
    with h5py.File(path, "w") as file:
        file["rows"] = np.rec.fromarrays([count, level > 1], names="count,high")
        file.create_dataset("level", (2,), h5py.vlen_dtype(float))[:] = [level[:9], level[9:]]


def matlab_7_3(path, level, count, run):
    hdf5(path, level, count, run, userblock_size=512)
    with open(path, "r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file, Created on: day %d" % run)


def netcdf4(path, level, count, run, form="NETCDF4"):
    with needs("netCDF4").Dataset(path, "w", format=form) as file:
        file.createDimension("x", len(level))
        file.createVariable("level", "f8", "x", zlib=bool(run))[:] = level
        file.createVariable("count", "i4", "x")[:] = count % 1000
        file.title = "survey"


def netcdf3(path, level, count, run):
    netcdf4(path, level, count, 0, "NETCDF3_CLASSIC")


def table(level, count):
    return needs("pyarrow").table(
        {
            "level": level,
            "count": [None, *count[1:].tolist()],
            "name": needs("pyarrow").array(["a", None] * 30).dictionary_encode(),
            "flag": level > 1,
            "when": np.arange(60).astype("M8[s]"),
        }
    )


def parquet(path, level, count, run):
    needs("pyarrow.parquet").write_table(table(level, count), path, row_group_size=11 + run)


def parquet_nested(path, level, count, run):
    rows = [{"level": [a, 0.5], "count": n} for a, n in zip(level, count, strict=True)]
    needs("pyarrow.parquet").write_table(needs("pyarrow").table({"row": [*rows, None]}), path)


def feather(path, level, count, run):
    needs("pyarrow.feather").write_feather(table(level, count), path, chunksize=11 + run)


def arrow_stream(path, level, count, run):
    with needs("pyarrow").ipc.new_stream(path, table(level, count).schema) as stream:
        stream.write_table(table(level, count), max_chunksize=11 + run)


def sqlite(path, level, count, run, mode="delete"):
    database = sqlite3.connect(path)
    database.execute(f"PRAGMA journal_mode = {mode}")
    database.execute('CREATE TABLE "my rows" (level, count)')
    database.execute('CREATE INDEX by_level ON "my rows" (level DESC)')
    for _ in range(run + 1):
        database.execute('DELETE FROM "my rows"')
        rows = [*zip(level.tolist(), count.tolist(), strict=True), (None, b"\xff")]
        database.executemany('INSERT INTO "my rows" VALUES (?, ?)', rows)
        database.commit()
    return database


def sqlite_never_closed(path, level, count, run):
    """The rows are only in the log, but for one run, whose log was applied."""
    database = sqlite(f"{path}.open", level, count, run, "wal")
    if run == 2:
        database.close()
    for ending in ("", "-wal", "-shm")[: 1 if run == 2 else 3]:
        shutil.copy(f"{path}.open{ending}", f"{path}{ending}")
    database.close()
    os.remove(f"{path}.open")


def npy_twice(path, level, count, run):
    with open(path, "wb") as file:
        np.save(file, np.array(level.reshape(6, 10), order="FC"[run % 2]))
        np.save(file, count)


def npz(path, level, count, run):
    with open(path, "wb") as file:
        (np.savez_compressed if run else np.savez)(file, level=level, count=count)


def npy_of_objects(path, level, count, run):
    with open(path, "wb") as file:
        np.save(file, {"level": level, "count": count})


def matlab(path, level, count, run):
    content = {"level": level, "about": {"count": count, "name": "survey"}}
    needs("scipy.io").savemat(path, content, appendmat=False, do_compression=bool(run))


def pickles(path, level, count, run):
    with open(path, "wb") as file:
        pickle.dump({"first", 1}, file, 4)
        pickle.dump(Result(level.tolist(), count), file, 2 + run)


def pickled_frame(path, level, count, run):
    needs("pandas").DataFrame({"level": level, "count": count, "name": "a"}).to_pickle(path)


def joblib(path, level, count, run):
    needs("joblib").dump(Result(level, count), path, compress=run)


def torch(path, level, count, run):
    tensor = needs("torch").tensor
    level = needs("torch").nn.Parameter(tensor(level).reshape(6, 10).T)
    needs("torch").save({"level": level, "count": tensor(count), "half": level.bfloat16()}, path)


def csv(level, count):
    return "".join(f"{a!r},{n}\n" for a, n in zip(level.tolist(), count, strict=True)).encode()


def compressed_text(path, level, count, run):
    with open(path, "wb") as file:
        file.write((gzip, bz2, lzma)[run].compress(csv(level, count)))


def zip_of_hdf5(path, level, count, run):
    hdf5(content := io.BytesIO(), level, count, run)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(zipfile.ZipInfo("a.h5", (2020 + run, 1, 1, 0, 0, 0)), content.getvalue())


def tar(path, level, count, run):
    member = tarfile.TarInfo("rows.csv")
    member.size, member.mtime = len(csv(level, count)), run
    with tarfile.open(path, "w:gz") as archive:
        archive.addfile(member, io.BytesIO(csv(level, count)))


def xlsx(path, level, count, run):
    book = needs("openpyxl").Workbook()
    book.properties.created = book.properties.created.replace(year=2020 + run, day=1)
    for row in zip(level[1:], count[1:], strict=True):
        book.active.append(row)
    book.save(path)


def tiff(path, level, count, run):
    with needs("tifffile").TiffWriter(path) as file:
        file.write(level.reshape(6, 10), datetime=f"202{run}:01:01 00:00:00")
        file.write(count.reshape(6, 10))


def fits(path, level, count, run):
    module = needs("astropy.io.fits")
    image = module.PrimaryHDU(level, module.Header({"DATE": f"202{run}-01-01"}))
    rows = module.BinTableHDU(np.rec.fromarrays([count], names="count"))
    module.HDUList([image, rows]).writeto(path, checksum=True)


def zarr(path, level, count, run, version=3):
    group = needs("zarr").open_group(path, mode="w", zarr_format=version)
    for name, array in (("level", level.reshape(6, 10)), ("count", count)):
        group.create_array(name, data=array, chunks=(4,) * array.ndim)


def zarr_2(path, level, count, run):
    zarr(path, level, count, run, 2)


# Each with words that name the place of element 17 of `level`.
WRITERS = {
    hdf5: "out['/a/level'] differ: the first, [17]",
    hdf5_attributes: "out['/a'].attrs['level']",
    hdf5_records: "out['/level']",
    matlab_7_3: "out['/a/level']",
    netcdf4: "out['/level']",
    netcdf3: "out['level']",
    parquet: "out['level'] differ: the first, [17]",
    parquet_nested: "out['row'].level",
    feather: "out['level']",
    arrow_stream: "out['level']",
    sqlite: "out['my rows']['level'].floats differ: the first, [17]",
    sqlite_never_closed: "out['my rows']['level']",
    npy_twice: "[1, 7]",
    npz: "out['level']",
    npy_of_objects: "['level']",
    matlab: "out['level']",
    pickles: "out (pickle 2).level",
    pickled_frame: "out['level']",
    joblib: "out.level",
    torch: "out['level']",
    compressed_text: "line 18",
    zip_of_hdf5: "out['a.h5']['/a/level']",
    tar: "out['rows.csv'], line 18",
    xlsx: 'r="A17"',
    tiff: "[1, 7]",
    fits: "out[0]",
    zarr: "out/level/zarr.json.chunks differ: the first, [1, 7]",
    zarr_2: "out/level/.zarray",
}
each_format = pytest.mark.parametrize("write", WRITERS, ids=lambda write: write.__name__)


def written(tmp_path, write, run, *content):
    """The files, by name. Their own names say nothing of their format."""
    folder = tmp_path / f"run {len(list(tmp_path.iterdir()))} é"
    folder.mkdir()
    if unclosed := write(str(folder / "out"), *content, run):
        unclosed.close()
    return {str(path.relative_to(folder)): path for path in folder.rglob("*") if path.is_file()}


def compared(tmp_path, *runs, tolerance=INEXACT):
    """The first file that differs, or else the last."""
    sets = [file_sets(files) for files in (*runs, runs[0])[:3]]
    assert sets[0].keys() == sets[1].keys()
    for name in sets[0]:
        found = compare_file(name, [one[name] for one in sets], tolerance, tmp_path, None)
        if found.difference or found.uncompared:
            break
    return found


def changed(array, factor=1, step=0):
    copy = array.copy()
    copy[17] = copy[17] * factor + step
    return copy


@each_format
def test_rounding_storage_and_time_stamps_are_no_difference(tmp_path, write):
    original = written(tmp_path, write, 0, FLOATS, COUNTS)
    rounded = written(tmp_path, write, 1, changed(FLOATS, 1 + 1e-13), COUNTS)
    found = compared(tmp_path, original, rounded)
    assert (found.difference, found.uncompared) == (None, None)
    assert compared(tmp_path, original, rounded, tolerance=OutputTolerance()).difference


@each_format
def test_one_wrong_value_is_found_and_its_place_named(tmp_path, write):
    original, again = (written(tmp_path, write, run, FLOATS, COUNTS) for run in (0, 2))
    wrong = written(tmp_path, write, 1, changed(FLOATS, 1 + 1e-6), COUNTS)
    assert WRITERS[write] in compared(tmp_path, original, wrong, again).difference
    miscounted = written(tmp_path, write, 1, FLOATS, changed(COUNTS, step=1))
    assert compared(tmp_path, original, miscounted, again).difference


@each_format
def test_a_replay_takes_down_the_floats_as_floats_and_the_rest_exactly(tmp_path, write):
    def leaves(run, level):
        snapshot = Snapshot(lambda path, array, digest: array)
        add_files(snapshot, written(tmp_path, write, run, level, COUNTS), tmp_path)
        return snapshot.leaves

    original, other = leaves(0, FLOATS), leaves(2, changed(FLOATS, 1 + 1e-6))
    assert original.keys() == other.keys()
    differing = [leaf for path, leaf in original.items() if leaf.digest != other[path].digest]
    assert [leaf.dtype for leaf in differing] == ["float64"]


@pytest.mark.parametrize(
    ("write", "missing", "says"),
    [
        (netcdf4, "h5py", "out['level']"),
        (netcdf3, "netCDF4", "out['level']"),
        (hdf5, "h5py", "byte by byte since reading it needs h5py"),
        (parquet, "pyarrow.parquet", "byte by byte since reading it needs pyarrow"),
    ],
)
def test_with_a_library_missing(tmp_path, monkeypatch, write, missing, says):
    runs = [written(tmp_path, write, 0, level, COUNTS) for level in (FLOATS, changed(FLOATS, 2))]
    monkeypatch.setitem(sys.modules, missing, None)
    assert says in compared(tmp_path, *runs).difference


@pytest.mark.parametrize("form", ["PNG", "JPEG", "TIFF", "GIF", "BMP", "WEBP"])
@pytest.mark.parametrize("missing", ["", "tifffile"])
def test_images_are_compared_by_their_pixels(tmp_path, monkeypatch, form, missing):
    def save(path, pixels, run):
        (notes := needs("PIL.PngImagePlugin").PngInfo()).add_text("Creation Time", str(run))
        image = needs("PIL.Image").fromarray(pixels)
        image.save(path, form, pnginfo=notes, compress_level=run, optimize=form == "JPEG" and run)

    monkeypatch.setitem(sys.modules, missing or "nothing", None)
    pixels = np.arange(600, dtype=np.uint8).reshape(20, 10, 3)
    original, same = (written(tmp_path, save, run, pixels) for run in (0, 1))
    assert compared(tmp_path, original, same) == OutputComparison()
    other = written(tmp_path, save, 0, changed(pixels, step=90))
    assert "elements of out." in compared(tmp_path, original, other).difference


def test_colours_of_16_bits_are_not_cut_to_8(tmp_path, monkeypatch):
    def save(path, pixels, run):
        needs("tifffile").imwrite(path, pixels, photometric="rgb")

    pixels = np.full((20, 10, 3), 1024, np.uint16)
    runs = [written(tmp_path, save, 0, one) for one in (pixels, changed(pixels, step=1))]
    monkeypatch.setitem(sys.modules, "tifffile", None)
    assert "byte by byte" in compared(tmp_path, *runs).difference


def save_hdf5(path, datasets, run):
    with needs("h5py").File(path, "w") as file:
        file.update(datasets)


def hdf5_runs(tmp_path, *runs):
    return compared(tmp_path, *(written(tmp_path, save_hdf5, 0, datasets) for datasets in runs))


@pytest.mark.parametrize(
    ("original", "patched", "says"),
    [
        ({"a": [1.0]}, {"a": [1.0], "b": 2}, "a group of ['a', 'b']"),
        ({"a": [1.0]}, {"a": np.float32([1])}, "is float32(1,), not float64(1,)"),
        ({"a": [1.0, 2.0]}, {"a": [1.0, np.nan]}, "[1], is nan, not 2.0"),
        ({"a": [np.inf]}, {"a": [1e308]}, "not inf"),
        ({"a": [2**63 - 1]}, {"a": [-(2**63)]}, "1 of the 1"),
        ({"a": "level 1.00000000000001"}, {"a": "level 1.00000000000002"}, "1.00000000000002"),
        ({"a": [1e37, 1e37, 1e37, 1.0]}, {"a": [1e37, 1e37, 1e37, 2.0]}, "is 2.0, not 1.0"),
    ],
)
def test_what_is_never_rounding(tmp_path, original, patched, says):
    assert says in hdf5_runs(tmp_path, original, patched).difference


def test_what_the_program_stamps_itself_is_excused_and_the_rest_is_not(tmp_path):
    def run(second, count):
        return {
            "at": f"12:00:0{second}, {count} rows",
            "pid": 70 + second,
            f"took {second}": second,
        }

    found = hdf5_runs(tmp_path, run(1, 5), run(2, 5), run(3, 5))
    assert (found.difference, found.varying) == (None, True)
    assert "6 rows" in hdf5_runs(tmp_path, run(1, 5), run(2, 6), run(3, 5)).difference


def test_a_file_that_is_cut_short_differs(tmp_path):
    original, patched = (written(tmp_path, hdf5, 0, FLOATS, COUNTS) for _ in range(2))
    os.truncate(patched["out"], 900)
    assert "it cannot be read" in compared(tmp_path, original, patched).difference


def test_reading_changes_no_database(tmp_path):
    runs = [written(tmp_path, sqlite_never_closed, run, FLOATS, COUNTS) for run in (0, 1)]
    before = {path: path.read_bytes() for path in tmp_path.rglob("out*")}
    compared(tmp_path, *runs)
    assert {path: path.read_bytes() for path in tmp_path.rglob("out*")} == before


def test_a_pickle_runs_none_of_the_programs_code(tmp_path):
    class Folder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    def save(path, level, run):
        with open(path, "wb") as file:
            pickle.dump([Folder(), level], file)

    runs = [written(tmp_path, save, 0, level) for level in (1.0, 2.0)]
    assert "out[1] is 2.0, not 1.0" in compared(tmp_path, *runs).difference
    assert not (tmp_path / "made").exists()


def test_a_large_file_is_never_in_memory_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "BLOCK_BYTES", 1 << 20)
    field = np.ones((3, 2000, 2000))
    original = written(tmp_path, save_hdf5, 0, {"field": field})
    field[2, 1999, 5] = 2
    patched = written(tmp_path, save_hdf5, 0, {"field": field})
    tracemalloc.start()
    found = compared(tmp_path, original, patched)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "[2, 1999, 5]" in found.difference
    assert peak_bytes < field.nbytes / 2


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(0, 6), max_size=4), st.integers(1, 400))
def test_blocks_hold_each_element_once_and_in_order(shape, block_bytes):
    array = np.arange(np.prod(shape, dtype=int)).reshape(shape)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(parts, "BLOCK_BYTES", block_bytes)
        (elements,) = parts.array_parts("", array)
        assert [x for block in elements.blocks() for x in block] == list(range(array.size))
