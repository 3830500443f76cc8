import json
import logging
import sys

from nearkin.server import JsonFormatter


def test_an_exception_is_logged_without_the_data_in_its_message():
    cell = "private"
    try:
        float(cell)
    except ValueError:
        record = logging.LogRecord("", logging.ERROR, "", 0, "a\nb", (), sys.exc_info())
    line = JsonFormatter().format(record)
    assert "\n" not in line
    assert cell not in line
    assert json.loads(line)["exception"] == "ValueError"
    assert __file__ in json.loads(line)["traceback"][0]
