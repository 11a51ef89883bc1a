import matplotlib
import numpy as np
import pytest
from matplotlib.colors import to_rgb

from perfkit._plots import style
from perfkit._plots.maps import render
from perfkit._results import Result
from perfkit._results.map import Map

VALUES = [1, 10, 100, 1000]


def build(cost, labels=("A", "B"), ys=VALUES, xs=VALUES, **fields):
    """The first kernel takes 1 s and the second `cost(x, y)`; None is skipped."""
    noise = np.random.default_rng(0)

    def cell(time):
        return time and time * noise.lognormal(0, 0.005, 9)

    rows = [[[cell(1) for _ in xs], [cell(cost(x, y)) for x in xs]] for y in ys]
    return Map(ys, [Result(labels, xs, row) for row in rows], **fields)


def draw(found, **options):
    return found.plot(style.paper((7, 5), 60)[1][0], **options)


def part(ax, gid):
    (found,) = [artist for artist in ax.get_children() if artist.get_gid() == gid]
    return found


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_regions_have_the_colour_of_their_winner():
    found = build(lambda x, y: 30 / x)
    ax = draw(found)
    colours = part(ax, "winner").get_array()
    assert tuple(colours[-1, 0, :3]) == to_rgb(style.colour(0))
    assert tuple(colours[0, -1, :3]) == to_rgb(style.colour(1))
    assert part(ax, "boundary").get_xydata().tolist() == [[p.x, p.y] for p in found.boundary()]
    assert list(part(ax, "interval").get_xdata()[:2]) == [10, 100]
    assert len(part(ax, "measured").get_xdata()) == 16
    assert (ax.get_xscale(), ax.get_yscale()) == ("log", "log")


def test_ties_and_walkovers_are_not_shown_as_wins():
    assert legend(draw(build(lambda x, y: 1))) == ["tie", "measured"]
    assert "only one ran" in legend(draw(build(lambda x, y: 2 if x < 100 else None)))


@pytest.mark.parametrize(("xs", "ys"), [([0, 1, 2], [-1, 0, 1]), ([0, 2], [5]), ([2], [5])])
def test_linear_and_narrow_maps(xs, ys):
    found = build(lambda x, y: 2 if x < 2 else None, xs=xs, ys=ys)
    ax = draw(found)
    assert ax.get_xscale() == "linear"
    assert "A" in legend(ax)


def test_labels_stay_text_and_no_setting_changes():
    before = dict(matplotlib.rcParams)
    found = build(lambda x, y: 30 / x, ("$x_$", "<script>"), ylabel="$y^$", title="$\\bad$")
    assert render(found).startswith(b"\x89PNG")
    assert b"<script>" not in render(found, "svg")
    page = found._repr_mimebundle_()["text/html"]
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert dict(matplotlib.rcParams) == before


def test_bad_options_are_named():
    with pytest.raises(ValueError, match="logy=True needs positive"):
        draw(build(lambda x, y: 2, ys=[0, 1]), logy=True)
    with pytest.raises(ValueError, match="'png' or 'svg'"):
        render(build(lambda x, y: 2), "gif")


def test_a_boundary_between_bare_values_claims_no_interval():
    assert "boundary,\n95% interval" in legend(draw(build(lambda x, y: 30 / x)))
    bare = Result(["A", "B"], VALUES, [[1] * 4, [30 / x for x in VALUES]])
    assert "boundary,\nbracketed" in legend(draw(Map([1, 2], [bare, bare])))
