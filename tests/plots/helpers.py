"""Reads pictures back: the texts of an SVG, or the axes of a drawing."""

from xml.etree import ElementTree

from nearkin.plots.canvas import PNG, render
from nearkin.services.models import named_model
from nearkin.services.pictures import drawing_of
from tests.helpers import post

SVG = {"Accept": "image/svg+xml"}


def path(client, name, **fields):
    return f"/models/{post(client, f'/{name}/fit', **fields)['model_id']}/plot"


def texts(response):
    assert response.status_code == 200, response.text
    assert response.headers["content-type"] == "image/svg+xml"
    return {node.text for node in ElementTree.fromstring(response.content).findall(".//{*}text")}


def axes_of(drawing):
    figures = []
    render(lambda figure: (drawing(figure), figures.append(figure)), PNG)
    return figures[0].axes[0]


def drawn(client, fit, x=None, y=None):
    stored = named_model(client.app.state.store, fit["model_id"])
    return axes_of(drawing_of(stored, "clusters", x, y))


def pixels(axes, marker):
    """Where the rows with this marker are drawn. Cluster 0 has "o", and cluster 1 "^"."""
    (line,) = (line for line in axes.lines if line.get_marker() == marker)
    return axes.transData.transform(line.get_xydata())
