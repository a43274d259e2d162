"""SciPy's `eigsh`, computed by RAFT."""

from typing import Any

import cupy
import cupyx.scipy.sparse
import pylibraft.sparse.linalg

from ports.runtime.fallback import Fallback

LANCZOS_VECTORS = 80  # SciPy starts at 20, but on a GPU more vectors cost less than more restarts
RESIDUAL_SLACK = 1000  # times the tolerance asked for, which only bounds an estimate


def raft_eigsh(
    A: Any,
    k: int = 6,
    M: Any = None,
    sigma: float | None = None,
    which: str = "LM",
    v0: Any = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
) -> Any:
    if M is not None or sigma is not None or which not in ("LM", "LA", "SA", "SM"):
        raise Fallback("RAFT solves only the standard problem, at one end of the spectrum")
    matrix = cupyx.scipy.sparse.csr_matrix(A)
    if matrix.dtype.kind != "f" or not 0 < k < matrix.shape[0] - 2:
        raise Fallback("RAFT needs a real matrix that is larger than k")
    # RAFT reads the start vector through a bare pointer.
    start = None if v0 is None else cupy.ascontiguousarray(cupy.asarray(v0), matrix.dtype)
    if start is not None and start.shape != matrix.shape[:1]:
        raise Fallback("v0 does not match the matrix")
    ncv = ncv or max(LANCZOS_VECTORS, 2 * k + 1)
    cupy.cuda.get_current_stream().synchronize()  # RAFT works on a stream of its own
    values, vectors = pylibraft.sparse.linalg.eigsh(
        matrix, k=k, which=which, v0=start, ncv=ncv, maxiter=maxiter, tol=tol, seed=0
    )
    _require_converged(matrix, values, vectors, tol)
    order = cupy.argsort(values)
    if return_eigenvectors:
        return values[order], vectors[:, order]
    by_size = cupy.argsort(abs(values))
    return values[{"LA": order, "SA": order[::-1], "LM": by_size, "SM": by_size[::-1]}[which]]


def _require_converged(matrix: Any, values: Any, vectors: Any, tol: float) -> None:
    """Unlike SciPy, RAFT returns what it has when it runs out of iterations."""
    residual = cupy.linalg.norm(matrix @ vectors - vectors * values, axis=0).max()
    scale = abs(matrix).sum(axis=1).max()
    if not residual <= RESIDUAL_SLACK * max(tol, cupy.finfo(matrix.dtype).eps) * scale:
        raise Fallback(f"RAFT did not converge: its residual is {float(residual):.1e}")
