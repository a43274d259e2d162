"""The WGSL that kernels use. A line with `_T(` is written out for each type `T`."""

WGSL_BASICS = r"""
var<private> place: vec3u;  // the thread in its block, the block, and the count of blocks
fn block_rank() -> i64 { return i64(place.x); }
fn block_size() -> i64 { return i64(THREADS); }
fn thread_rank() -> i64 { return i64(place.y) * block_size() + block_rank(); }
fn thread_count() -> i64 { return i64(place.z) * block_size(); }
fn team_sync(size: i64) { storageBarrier(); workgroupBarrier(); }
fn short(n: i64) -> u32 { return u32(n); }  // `u32` itself takes no constant of 64 bits
fn from_bits(bits: u32) -> f32 { return bitcast<f32>(bits); }
fn magnitude(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }
fn isnan(x: f32) -> bool { return magnitude(x) > 0x7f800000u; }
fn isinf(x: f32) -> bool { return magnitude(x) == 0x7f800000u; }
fn isfinite(x: f32) -> bool { return magnitude(x) < 0x7f800000u; }
fn copysign(x: f32, y: f32) -> f32 {
    return from_bits(magnitude(x) | (bitcast<u32>(y) & 0x80000000u));
}
fn min_T(a: T, b: T) -> T { return select(a, b, b < a); }
fn max_T(a: T, b: T) -> T { return select(a, b, b > a); }
fn minimum_T(a: T, b: T) -> T { return select(b, a, a < b || isnan(f32(a))); }
fn maximum_T(a: T, b: T) -> T { return select(b, a, a > b || isnan(f32(a))); }
fn floor_divide(a: i64, b: i64) -> i64 {
    let rest = a - a / b * b;
    return select(a / b - i64(rest != 0 && (a < 0) != (b < 0)), 0li, b == 0);
}
fn remainder(a: i64, b: i64) -> i64 { return select(a - floor_divide(a, b) * b, 0li, b == 0); }
fn int_power(base: i64, exponent: i64) -> i64 {
    var result = 1li;
    var x = base;
    for (var rest = exponent; rest > 0; rest >>= 1u) {
        result *= select(1li, x, (rest & 1) == 1);
        x *= x;
    }
    return result;
}
fn slice_bound(bound: i64, size: i64, lowest: i64) -> i64 {
    return select(min(bound, size + lowest), max(bound + size, lowest), bound < 0);
}
fn x86_int32(x: f32) -> i64 { return select(-(1li << 31u), i64(x), abs(x) < 0x1p31f); }
fn x86_int64(x: f32) -> i64 { return select(i64(1lu << 63u), i64(x), abs(x) < 0x1p63f); }
"""

# A check fails only where it `counts`, since both sides of a `select` are evaluated.
WGSL_CHECKS = r"""
const BAD_INDEX = 1; const TOO_LARGE = 2; const BAD_NUMBER = 3; const BAD_ASSUMPTION = 4;
fn guarded(failed: bool, value: i64, harmless: i64, why: i32, counts: bool) -> i64 {
    if (failed && counts) { fail(why); }
    return select(value, harmless, failed);
}
fn checked_index(index: i64, size: i64, counts: bool) -> i64 {
    let at = select(index, index + size, index < 0);
    return guarded(u64(at) >= u64(size), at, 0, BAD_INDEX, counts);
}
fn checked_add(a: i64, b: i64, counts: bool) -> i64 {
    return guarded(((a ^ (a + b)) & (b ^ (a + b))) < 0, a + b, 0, TOO_LARGE, counts);
}
fn checked_subtract(a: i64, b: i64, counts: bool) -> i64 {
    return guarded(((a ^ b) & (a ^ (a - b))) < 0, a - b, 0, TOO_LARGE, counts);
}
fn checked_multiply(a: i64, b: i64, counts: bool) -> i64 {
    return guarded(abs(f32(a) * f32(b)) > 9.2e18f, a * b, 0, TOO_LARGE, counts);
}
fn checked_int(x: f32, counts: bool) -> i64 {
    return guarded(isnan(x) || abs(x) >= 9.2e18f, i64(x), 0, TOO_LARGE, counts);
}
fn in_range(value: i64, low: i64, high: i64, counts: bool) -> i64 {
    return guarded(value < low || value > high, value, 1, TOO_LARGE, counts);
}
fn ensure(size: i64, holds: bool, counts: bool) -> i64 {
    return guarded(!holds, size, 0, BAD_ASSUMPTION, counts);
}
fn refuse(is_bad: bool) { if (is_bad) { fail(BAD_NUMBER); } }
fn non_zero_T(x: T, counts: bool) -> T { refuse(counts && x == T(0)); return x; }
fn non_negative_T(x: T, counts: bool) -> T { refuse(counts && x < T(0)); return x; }
fn positive_T(x: T, counts: bool) -> T { refuse(counts && x <= T(0)); return x; }
fn not_infinite(x: f32, counts: bool) -> f32 { refuse(counts && isinf(x)); return x; }
fn not_nan(x: f32, counts: bool) -> f32 { refuse(counts && isnan(x)); return x; }
"""
