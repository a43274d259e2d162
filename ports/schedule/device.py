"""What the passes know of the device. These figures steer choices, and never correctness.

Sizes are in elements and work is in iterations, unless a name says otherwise. The figures were
chosen on a large data-centre GPU.
"""

from dataclasses import dataclass, field

from ports.ir.program import Program


@dataclass(frozen=True)
class TileShape:
    sides: tuple[int, ...]
    threads: int
    most_rounds: int
    ahead: int = 0  # slices that are loaded before they are needed


@dataclass(frozen=True, kw_only=True)
class Device:
    is_gpu: bool
    has_cupy: bool = True  # if it is a GPU; without it, library calls run on the host
    library_beats_kernels: bool  # at a matrix times a vector, and at a histogram with given edges

    # Memory
    cache_elements: int = 2**22  # a larger array does not stay in a cache
    memory_cost: int = 25  # in additions, of storing or loading an element of such an array
    float64_slowdown: int = 2  # against float32; 32 or 64 on a consumer's card
    minor_ratio: int = 64  # times smaller than another, an array may be read in any order
    most_copied: int = 50_000  # in each step of a loop, rather than return to the host
    most_kept: int = 2**20  # in an array that such a loop only names, for use after it
    most_scratch: int = 2**30  # in the temporary arrays of one kernel
    most_stored: int = 2**28  # in one array that the user's loops did without
    strip_elements: int = 2**26  # in the largest array of one strip of a loop
    stream_from: int = 4_000_000  # in the largest input; a port of less is never run in slabs

    # Matrix products
    worth_a_call: int  # multiplications that a kernel does in the time of a call to the library
    shortest_side: int = 16  # with a shorter one, moving the operands costs more than multiplying
    shortest_stored_side: int  # the same if an operand has to be stored first, as a convolution's
    most_wasted: int = 5  # times the loops' own work, in the box around a triangle or a band
    few_vectors: int  # times no more than these, a matrix that is made here is never stored
    short_sum: int  # terms that one thread adds up alone, quicker than a team or the library

    # All pairs
    short_axis: int = 4  # components, which can be written out
    most_written_out: int = 200  # statements
    write_out_from: int = 2**20  # work that is worth a second version of its kernel
    cells_from: int = 2**28  # pairs that take as long as sorting a few points into cells
    cell_entry_cost: int = 100  # in pairs, of listing a point for one more cell

    # Threads
    cpu_threads_from: int = 100_000  # in one step of a loop, below which threads do not pay
    work_for_each_draw: int = 32  # from which a CPU draws ahead, so that threads share the rest
    threads_to_fill: int = 2**18  # about what a GPU runs at once
    most_threads: int = 2**30  # in one launch
    most_partial_results: int = 2**13  # that one thread combines
    shortest_share: int = 16  # of a reduction, for one thread
    one_block_work: int = 4096  # a step this small is left to one block, whose barriers are quick
    specialise_from: int = 2**16  # work that is worth compiling for its exact sizes

    # Loads in flight
    batch_from: int = 2**18  # a smaller map in batches would have too few threads
    full_batch_from: int = 2**20  # and a smaller one than this takes half batches
    long_loop: int = 32  # worth taking in batches, or loading ahead for
    most_loads_ahead: int = 12  # different elements in one iteration; each takes registers

    # A CPU's caches and vector units
    core_cache_bytes: int = 2**20
    bands_from: int = 2**21  # in a time loop's arrays, for rows to take several rounds at once
    vectors_from: int = 2**14  # work that is worth compiling routines of our own for
    shortest_vector: int = 16  # iterations
    fewest_lane_groups: int = 16  # for the threads to share

    # Atomic sums
    privatise_from: int = 2**18  # work from which they go to copies of their array
    serial_updates: int = 64  # that one thread makes in the time of a round's barriers
    copies_elements: int = 2**19  # in all the copies, which then stay in the L2 cache
    most_copies: int = 1024
    block_copies_elements: int = 4096  # in the copies in one block's shared memory
    warp_size: int = 32

    # Tiles of a stencil's time loop
    shared_memory_bytes: int = 47 * 2**10  # folds take the last of a block's 48 KB
    fewest_time_steps: int = 16
    fewest_steps_on_tile: int = 4
    # In two dimensions the rims are three quarters of a tile, which pays only for a grid so small
    # that the barriers would take most of its time.
    most_tiled_cells: int = 2**16

    # Sweeps that do the work of several statements. Costs are in additions.
    fuse_from: int  # elements in an array
    swap_from: int  # and for the host to launch each sweep of a time loop, and swap its arrays
    split_from: int  # cells, for inner points to get a loop of their own
    fewest_cells: int  # a sweep over fewer takes as long
    step_cost: int  # of a launch or a barrier
    load_cost: int = 3  # from the nearest cache
    cached_cost: int  # in place of `memory_cost`, for small arrays
    rim_cost: int  # times its additions, since a rim is scattered and has no vectors
    rolled_cost: int  # more for a load that wraps round a row, which keeps its loop from vectors
    fuse_below: float  # of the statements' own cost
    least_stored: float = 0.75  # of one of the caller's arrays, by the statements themselves
    longest_sweep: int  # values for one point, or for one patch of them
    most_fused_values: int = 5000  # in all that is worked out for one sweep
    patch_rows: int  # along each axis, of points that share their loads and values
    patch_below: float = 0.75  # of the work for a point by itself, or the patch is left out
    patch_values: int = 1600  # in such a patch, if nothing were shared
    longest_repeated: int = 130  # values in a round, for a sweep to try doing another
    longest_with_barriers: int = 500  # values; such a kernel has few registers
    most_steps_at_once: int = 2

    # Tiles that a block takes through several rounds of such a sweep
    has_tiles: bool = False
    processors: int = 132
    staying_tile: TileShape = TileShape((32, 32), threads=512, most_rounds=8)
    streaming_tiles: tuple[TileShape, ...] = (  # each has one axis less than its grid
        TileShape((256,), threads=256, most_rounds=6, ahead=4),
        TileShape((32, 32), threads=256, most_rounds=3, ahead=1),
        TileShape((32, 32), threads=512, most_rounds=3, ahead=4),  # for a larger state
    )
    tile_bytes: int = 48 * 2**10  # of shared memory, in a kernel that needs none for folds
    tile_words: int = 104  # of a thread's 128 registers, for its points; more would spill
    row_words: int = 12  # for each of those, beside the values that it keeps
    tile_work: float = 0.27  # of a point's own, as most loads and tests are left out
    longest_streamed: int = 60  # additions for a point; with more, a plain sweep is quicker
    tile_waves: int = 16  # blocks for each processor
    most_staying_cells: int = 3 * 2**16

    # Idioms
    band_rows: int = 8  # of a matrix, for one thread; with more, their totals take many registers
    band_from: int = 4096  # a shorter side gives too few bands, and may stay in the cache anyway
    gram_from: int = 900**2  # below these two, a routine's extra launches cost more than it saves
    cholesky_from: int = 512**2
    lean_transforms_from: int = 2**18  # a smaller one waits for the host, and not for memory
    group_elements: int = 2**24  # in the largest arguments of linear systems solved together
    largest_group: int = 256


GPU = Device(
    is_gpu=True,
    worth_a_call=2**25,
    shortest_stored_side=64,
    few_vectors=4,
    library_beats_kernels=False,
    short_sum=8,
    fuse_from=2**13,
    swap_from=2**21,
    split_from=2**21,
    fewest_cells=2**15,
    step_cost=2**24,
    longest_sweep=1500,
    patch_rows=4,
    cached_cost=12,
    rim_cost=4,
    rolled_cost=0,
    fuse_below=0.8,
)
CPU = Device(
    is_gpu=False,
    worth_a_call=2**15,
    shortest_stored_side=16,
    few_vectors=1,
    library_beats_kernels=True,
    short_sum=0,
    fuse_from=2**16,
    swap_from=2**16,
    split_from=0,
    fewest_cells=0,
    step_cost=2**17,
    longest_sweep=700,
    patch_rows=1,
    cached_cost=5,
    rim_cost=6,
    most_steps_at_once=1,
    rolled_cost=20,
    fuse_below=0.65,
    cells_from=2**17,
    cell_entry_cost=8,
)


@dataclass
class DeviceProgram(Program):
    """A program that is being scheduled for a device."""

    device: Device = field(kw_only=True)
    name: str = field(kw_only=True)  # what its kernels are named after
    lowered: Program | None = field(default=None, kw_only=True)  # if it is large enough to stream
