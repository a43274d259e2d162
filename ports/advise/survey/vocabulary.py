"""The kinds of work, and the packages, functions and methods that give each away."""

import sys
from enum import StrEnum

from ports import ops
from ports.ops.row import Access, Kind


class Work(StrEnum):
    """Each value reads as the end of "80% of its time is ..."."""

    ARRAYS = "whole-array NumPy or SciPy work"
    LOOPS = "loops over one or a few numbers at a time"
    RECURRENCE = "a loop in which each step needs the one before"
    TINY = "NumPy calls on a few numbers"
    SOLVER = "a SciPy solver and the Python function that it calls"
    OBJECTS = "work on text and Python objects"
    WAITING = "waiting"
    IMPORTS = "importing modules"
    OTHER_LIBRARY = "in a library with no GPU counterpart here"
    PANDAS = "in pandas"
    POLARS = "in Polars"
    XARRAY = "in xarray"
    SKLEARN = "in scikit-learn, UMAP or HDBSCAN"
    NETWORKX = "in NetworkX"
    SKIMAGE = "in scikit-image"
    TORCH = "in PyTorch"
    JAX = "in JAX"
    TENSORFLOW = "in TensorFlow"
    CUPY = "in CuPy"
    DASK = "in Dask"
    PHYSICS = "in a rigid-body physics engine"


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


FRAMEWORKS = {
    Work.PANDAS: words("pandas"),
    Work.POLARS: words("polars"),
    Work.XARRAY: words("xarray"),
    Work.SKLEARN: words("sklearn umap hdbscan"),
    Work.NETWORKX: words("networkx"),
    Work.SKIMAGE: words("skimage"),
    Work.TORCH: words("torch torchvision torchaudio transformers sentence_transformers"),
    Work.JAX: words("jax jaxlib flax optax equinox"),
    Work.TENSORFLOW: words("tensorflow keras"),
    Work.CUPY: words("cupy cupyx"),
    Work.DASK: words("dask distributed"),
    Work.PHYSICS: words("pybullet mujoco pymunk Box2D pydrake pychrono"),
}
ARRAY_PACKAGES = words("numpy scipy")
# Time in these says nothing of the work: the source must tell.
NEUTRAL_PACKAGES = words("""
    builtins math cmath random itertools functools operator typing dataclasses contextlib
    time sys array numba llvmlite multiprocessing concurrent threading joblib tqdm importlib
""")
WAITING_PACKAGES = words("""
    subprocess socket ssl select selectors asyncio queue http urllib ftplib smtplib requests urllib3
    httpx aiohttp boto3 botocore paramiko psycopg psycopg2 pymysql pymongo redis serial shutil
""")
WAITING_CALLS = words("time.sleep os.system os.wait os.waitpid os.fsync builtins.input")
WAITING_METHODS = words("communicate wait recv recv_into sendall accept acquire")

TEXT_CALLS = words("""
    builtins.str builtins.repr builtins.open builtins.sorted builtins.format builtins.isinstance
    builtins.ord builtins.chr numpy.loadtxt numpy.genfromtxt numpy.savetxt
""")
CONTAINER_CALLS = words("""
    builtins.dict builtins.set builtins.frozenset collections.defaultdict collections.Counter
    collections.deque collections.OrderedDict
""")
OBJECT_METHODS = words("""
    split rsplit splitlines strip lstrip rstrip lower upper casefold title startswith endswith join
    replace format encode decode translate find isdigit isalpha match search fullmatch findall
    finditer sub group groups hexdigest digest setdefault get items keys popleft appendleft
    most_common discard readline readlines write writerow execute executemany fetchall strftime
""")
# Calls that show or log a loop's progress. They stay in Python, and the rest can still be ported.
REPORTING_PACKAGES = words("matplotlib pylab seaborn plotly imageio tqdm rich logging warnings sys")
REPORTING_METHODS = words("""
    set_description set_postfix set_postfix_str debug info warning write writerow flush
    plot imshow scatter set_data set_array set_title savefig draw
""")
SOLVER_PREFIXES = (
    "scipy.optimize.",
    *(f"scipy.integrate.{name}" for name in ("solve_", "odeint", "quad", "dblquad", "nquad")),
)

PANDAS_METHODS = words("""
    groupby merge pivot_table sort_values fillna dropna drop_duplicates value_counts iterrows
    itertuples rolling resample reset_index set_index agg ewm
""")


def is_kind(name: str, *kinds: Kind) -> bool:
    """Whether a NumPy or SciPy function with this last name does such work."""
    return any(row.kind in kinds for row in ops.by_last_name(name))


def is_array_method(name: str) -> bool:
    """Whether a method of this name marks its owner as an array, and leaves it as it was."""
    if any(hasattr(builtin, name) for builtin in (list, dict, str)):
        return False
    row = ops.array_method(name)
    computes = row is not None and row.kind is Kind.ARRAY and row.access is not Access.WRITES
    return computes or is_kind(name, Kind.REDUCTION)


def package_work(package: str) -> Work | None:
    """What time inside a top-level package amounts to. None if only the source can tell."""
    for work, packages in FRAMEWORKS.items():
        if package in packages:
            return work
    if package in ARRAY_PACKAGES or package in NEUTRAL_PACKAGES:
        return None
    if package in WAITING_PACKAGES:
        return Work.WAITING
    return Work.OBJECTS if package in sys.stdlib_module_names else Work.OTHER_LIBRARY
