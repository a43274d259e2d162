"""What the table's plain Python can ask of the compiler. `ports.front.intrinsics` has the code."""

from collections.abc import Callable
from typing import Any

# A library's object, with these attributes. A method is a function among them, and an operator
# is one with its special name, such as `__matmul__`. It can be handed back to the program if it
# starts with `__class__`, the name of a class that is made from a dict of the rest. Another
# record, given first, lends it the attributes that are not named.
record: Callable[..., Any]
# A library's result that can also be unpacked and indexed, in this order. It is not handed back.
named_tuple: Callable[..., Any]
# The same array. Each axis that was short in the captured call is required to keep its length, so
# that loops over it can be unrolled.
with_fixed_shape: Callable[[Any], Any]
# The same small integer. The call is not compiled unless that is written out in the code.
constant: Callable[[int], int]
# Whether an integer is known when the port is made.
is_constant: Callable[[int], bool]
# As `getattr` and `hasattr`, for a constant name. The second speaks of the captured object alone,
# so assert something that follows from its answer.
attribute_of: Callable[[Any, str], Any]
has_attribute: Callable[[Any, str], bool]
# The array of that shape that a function of `ports.runtime` gives. It must not be written.
runtime_table: Callable[[str, tuple[int, ...]], Any]
# Whether the call is inside a loop of the region's.
is_in_loop: Callable[[], bool]
# Whether the port is for a CPU.
is_on_cpu: Callable[[], bool]
# `array[:count]`, for a new array and a count from zero to its length. A GPU can bound its size.
first_items: Callable[[Any, int], Any]
# Whether an option is that string, and is written out in the code.
is_written: Callable[[Any, str], bool]
# Whether it is, or holds, a list, a dict, an array or an object.
can_change: Callable[[Any], bool]
# Whether both values are arrays, and may be views of one.
share_memory: Callable[[Any, Any], bool]
# `weights[0] * rows[0] + weights[1] * rows[1] + ...` for a tuple of numbers, as one expression.
# A row whose weight is a constant zero is left out.
blend: Callable[[Any, Any], Any]
# A string's code points, as an array that must not be written; and the string for such an array.
codes_of: Callable[[Any], Any]
text_of: Callable[[Any], str]
# The tuple of a list's items at the first `count` of some places. If that count is not known,
# neither may change while the tuple is in use.
picked: Callable[[Any, Any, int], Any]
