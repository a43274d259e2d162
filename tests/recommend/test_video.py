"""NVENC is advised where the samples are on a line that feeds a video encoder."""

import pytest

from tests.support.advising import advice_for

PROGRAM = """\
import {module}
def hot(frames):
    out = {opening}
    for frame in frames:
        shaded = frame.replace("a", "b")
        out.{feeding}(shaded)
"""
FEEDING_LINE = 6
ENCODERS = [
    ("cv2", "cv2.VideoWriter(name, code, 30, size)", "write", "PyNvVideoCodec"),
    ("imageio", "imageio.get_writer('film.mp4')", "append_data", 'codec="h264_nvenc"'),
    ("av", "av.open(name, 'w').add_stream('h264')", "encode", "add_stream"),
    ("subprocess", "subprocess.Popen(['ffmpeg', '-i', '-']).stdin", "write", "-c:v h264_nvenc"),
]


def nvenc_advice(module, opening, feeding, feeding_s=20.0, **times):
    source = PROGRAM.format(module=module, opening=opening, feeding=feeding)
    line_s = {FEEDING_LINE: feeding_s, FEEDING_LINE - 1: 27.0 - feeding_s}
    found = advice_for(source, line_s=line_s, **times or {"python_s": 27.0})
    return [each for each in found if each.library == "nvenc"]


@pytest.mark.parametrize(("module", "opening", "feeding", "words"), ENCODERS)
def test_it_follows_the_time(module, opening, feeding, words):
    (advice,) = nvenc_advice(module, opening, feeding)
    assert words in advice.reason and "74%" in advice.evidence[0]
    assert not nvenc_advice(module, opening, feeding, feeding_s=2.0)


@pytest.mark.parametrize(
    "opening", ["open('log.txt', 'w')  # for ffmpeg", "os.popen('ffmpeg -c:v hevc_nvenc', 'w')"]
)
def test_it_is_not_advised_for_other_files_or_twice(opening):
    assert not nvenc_advice("os", opening, "write")


def test_drawing_an_animation_is_not_encoding_it():
    animation = "matplotlib.animation", "matplotlib.animation.FFMpegWriter()", "grab_frame"
    assert not nvenc_advice(*animation, library_s={"matplotlib": 19.0}, python_s=8.0)
    assert nvenc_advice(*animation, library_s={"matplotlib": 5.0}, waiting_s=22.0)
