"""The `nearkin` command. It imports NumPy only after it has set the environment for it."""

import argparse
import ipaddress
import os
import signal
import sys
from collections.abc import Sequence

from pydantic import ValidationError

from nearkin.errors import NearkinError
from nearkin.settings import Settings

_LIBRARY_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS")


def main(arguments: Sequence[str] | None = None) -> None:
    """Runs the `nearkin` command, and exits with a plain message if it cannot start."""
    options = _parser().parse_args(arguments)
    # Nearkin's own pool does the threading. It also keeps results alike at any thread count.
    os.environ.update(dict.fromkeys(_LIBRARY_THREADS, "1"))
    if options.workers is not None:
        os.environ["NEARKIN_WORKERS"] = str(options.workers)
    settings = _settings()
    if not (settings.api_key or options.no_auth or _is_loopback(options.host)):
        sys.exit(
            f"nearkin: refusing to listen on {options.host} with no API key, since anyone who can "
            "reach it could read and delete your data. Set NEARKIN_API_KEY, or pass --no-auth."
        )
    from nearkin.server import serve

    # Uvicorn drains first and then raises the signal again, which must not skip our clean-up.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    try:
        serve(settings, options.host, options.port)
    except NearkinError as error:
        sys.exit(f"nearkin: {error.detail}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "nearkin", description="Nearest-neighbour prediction and clustering over HTTP."
    )
    variables = ", ".join(f"NEARKIN_{name.upper()}" for name in Settings.model_fields)
    serve = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "serve", help="run the service", epilog=f"Settings: {variables}."
    )
    serve.add_argument("--host", default="127.0.0.1", help="address to listen on (127.0.0.1)")
    serve.add_argument("--port", type=_port, default=8000, help="port to listen on (8000)")
    serve.add_argument("--workers", type=int, help="processes, which share the limits (1)")
    serve.add_argument(
        "--no-auth", action="store_true", help="listen beyond loopback without an API key"
    )
    return parser


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("give a number from 0 to 65535")
    return int(text)


def _settings() -> Settings:
    try:
        return Settings()
    except ValidationError as error:
        faults = (f"NEARKIN_{str(e['loc'][0]).upper()}: {e['msg']}" for e in error.errors())
        sys.exit("\n".join(f"nearkin: {fault}" for fault in faults))


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
