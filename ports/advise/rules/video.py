"""Time that the samples put on lines which hand frames to a video encoder."""

import ast
import re
from collections.abc import Iterator

from ports.advise.advice import Recommendation
from ports.advise.survey.survey import Survey

# What opens an encoder, the calls that feed it, and how it is told to use NVENC.
ENCODERS = (
    (
        r"\bVideoWriter\b",
        ("write",),
        "OpenCV's wheels lack it, so pipe the frames to `ffmpeg -c:v h264_nvenc`, or use "
        "PyNvVideoCodec",
    ),
    (r"\bwrite_videofile\b", ("write_videofile",), 'pass codec="h264_nvenc"'),
    (r"\badd_stream\b", ("encode",), 'name the codec "h264_nvenc" in add_stream'),
    (r"\b(FFMpegWriter|\w+Animation)\b", ("save", "grab_frame"), 'pass codec="h264_nvenc"'),
    (
        r"\.(mp4|mkv|mov|avi)\b",
        ("append_data", "mimsave", "mimwrite", "write_frame"),
        'pass codec="h264_nvenc", with an ffmpeg that has it',
    ),
    (
        r"\bffmpeg\b",
        ("run", "call", "check_call", "system", "write", "communicate", "wait"),
        "give ffmpeg `-c:v h264_nvenc`",
    ),
)
LEAST_SHARE = 0.2  # of the hotspot's time


def nvenc(survey: Survey) -> Iterator[Recommendation]:
    evidence = survey.evidence
    if not evidence.line_s or not survey.calls_named(*(n for _, ns, _ in ENCODERS for n in ns)):
        return
    # Saving an animation also draws it, which no encoder shortens.
    drawing = evidence.library_s.get("matplotlib", 0.0) / (sum(evidence.line_s.values()) or 1.0)
    for opener, feeders, how in ENCODERS:
        calls = survey.calls_named(*feeders)
        share = survey.weight_of(calls) - drawing * ("grab_frame" in feeders)
        files = {ast.unparse(tree) for tree in {site.step.source.tree for site in calls}}
        if share >= LEAST_SHARE and any(re.search(opener, f) and "nvenc" not in f for f in files):
            yield Recommendation(
                "nvenc",
                "advice",
                f"Encode the video on the GPU's own encoder, NVENC: {how}. The file will differ. "
                "GeForce, RTX, T4 and L4 cards have NVENC; the A100 and H100 do not.",
                (f"About {share:.0%} of its time is in {calls[0]}",),
            )
            return
