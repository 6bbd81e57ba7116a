"""Turns Vega-Lite specifications into SVG and PDF. It is run as a program, by `figures.draw`.

vl-convert's JavaScript engine reserves gigabytes of addresses, and aborts its process where `ulimit -v` forbids that.
"""

import pickle
import re
import sys

import vl_convert

_SIZE = re.compile(r' width="([\d.]+)" height="([\d.]+)"')


def _sized(svg: str, points: float) -> str:
    """That many points wide. Its view box scales what is inside."""

    def scaled(size: re.Match[str]) -> str:
        return f' width="{points:.2f}" height="{points * float(size[2]) / float(size[1]):.2f}"'

    return _SIZE.sub(scaled, svg, count=1)


def main() -> None:
    specs, points = pickle.load(sys.stdin.buffer)
    svgs = [_sized(vl_convert.vegalite_to_svg(spec, allowed_base_urls=[]), points) for spec in specs]
    # vl-convert takes a pixel for a point, but an editor that opens the SVG needs the unit.
    files = [
        (_SIZE.sub(r' width="\1pt" height="\2pt"', svg, 1).encode(), vl_convert.svg_to_pdf(svg))
        for svg in svgs
    ]
    pickle.dump(files, sys.stdout.buffer)


if __name__ == "__main__":
    main()
