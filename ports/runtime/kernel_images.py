"""Pillow's images as arrays of rows, columns and bands, for code that paints pixel by pixel."""

import functools
import gc
import sys
from typing import Any

import numpy as np

from ports.runtime.kernel_guards import require

_MODES = {1: ("L",), 3: ("RGB", "HSV", "YCbCr"), 4: ("RGBA",)}


def _image_of(painted: Any) -> Any:
    if hasattr(painted, "point") and hasattr(painted, "_image"):  # an `ImageDraw`
        image = painted._image
        require(image.im is painted.im and image.mode == painted.mode, "a drawing is blended in")
        return image
    if hasattr(painted, "mode"):
        return painted
    image, core = _loaded_image(painted)
    require(image.im is core, "the image has been given other pixels since it was loaded")
    return image


@functools.lru_cache(maxsize=4)
def _loaded_image(access: Any) -> Any:
    """What `load()` gives does not say whose it is, but only that image shows a change to it."""
    image_class, first = sys.modules["PIL.Image"].Image, access[0, 0]
    other = first ^ 1 if isinstance(first, int) else (first[0] ^ 1, *first[1:])
    images = (each for each in gc.get_objects() if issubclass(type(each), image_class))
    loaded = (each for each in images if vars(each).get("_im", vars(each).get("im")) is not None)
    alike = [each for each in loaded if _first_pixel(each) == first]
    access[0, 0] = other
    try:
        owners = [each for each in alike if _first_pixel(each) == other]
    finally:
        access[0, 0] = first
    require(owners, "the image that the pixels belong to is gone")
    return owners[0], owners[0].im


def _first_pixel(image: Any) -> Any:
    try:
        return image.im.getpixel((0, 0))
    except (ValueError, IndexError):  # it is closed, or empty
        return None


def pixels_of(xp: Any, painted: Any, bands: int) -> Any:
    image = _image_of(painted)
    require(image.mode in _MODES[bands], "an image has another mode")
    return xp.asarray(np.array(image).reshape(image.height, image.width, bands))


def require_one_image(painted: Any, other: Any) -> None:
    require(_image_of(painted).im is _image_of(other).im, "two names no longer lead to one image")


def require_other_images(painted: Any, *others: Any) -> None:
    image = _image_of(painted)
    require(not image.readonly, "an image is read-only")
    require(all(image.im is not _image_of(other).im for other in others), "an image has two names")


class PixelsOfImage:
    """To assign to: `PixelsOfImage(image)[:] = array` paints the image."""

    def __init__(self, painted: Any) -> None:
        self.image = _image_of(painted)

    def __setitem__(self, every: slice, pixels: Any) -> None:
        self.image.frombytes(pixels.tobytes())
